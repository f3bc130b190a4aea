"""Threads and processes that died, were stopped, or never end."""
