"""CPython's objects, read from another process's memory."""
