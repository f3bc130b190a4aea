"""Hangs among ranks and GPUs."""
