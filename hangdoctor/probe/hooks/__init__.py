"""One module for each thing that the probe records."""
