"""There is no guard, but the workers are forked and do not import the script."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

context = multiprocessing.get_context("fork")

with ProcessPoolExecutor(1, mp_context=context) as pool:
    print(list(pool.map(abs, range(-4, 4))))
