"""Hangs on locks."""
