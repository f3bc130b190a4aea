"""A process that watches another one, for pytest, IPython and `watch()`."""
