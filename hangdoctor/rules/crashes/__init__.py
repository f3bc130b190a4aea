"""Errors with a known cause."""
