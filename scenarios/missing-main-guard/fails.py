"""A spawned worker imports the script, and so runs the lines that start workers."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

context = multiprocessing.get_context("spawn")

with ProcessPoolExecutor(1, mp_context=context) as pool:
    print(list(pool.map(abs, range(-4, 4))))  # <- here
