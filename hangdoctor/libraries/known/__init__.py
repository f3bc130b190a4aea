"""One module for each library. Each defines `LIBRARY`, and is listed in `registry.py`."""
