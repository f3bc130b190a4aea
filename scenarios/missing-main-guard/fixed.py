"""Start workers only under `if __name__ == "__main__":`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

context = multiprocessing.get_context("spawn")

if __name__ == "__main__":
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        print(list(pool.map(abs, range(-4, 4))))
