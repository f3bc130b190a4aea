"""Reads what the probe records."""
