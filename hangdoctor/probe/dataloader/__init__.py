"""What the probe records about DataLoaders and their datasets."""
