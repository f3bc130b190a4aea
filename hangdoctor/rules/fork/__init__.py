"""Hangs that a fork causes."""
