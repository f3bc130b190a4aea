"""Evidence from the GPU driver and from torch's flight recorder."""
