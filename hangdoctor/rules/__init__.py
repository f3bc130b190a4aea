"""One file for each cause. `catalog.py` lists them in the order in which they are asked."""
