"""Hangs on pipes, sockets, files and prompts."""
