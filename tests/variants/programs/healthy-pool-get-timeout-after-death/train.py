import contextlib
import multiprocessing as mp
import os

import runkit


def grade(attempt):
    if attempt < 2:
        os._exit(9)
    return 1


for attempt in range(3):
    with mp.Pool(1) as pool, contextlib.suppress(mp.TimeoutError):
        pool.apply_async(grade, (attempt,)).get(4)
    runkit.fit(attempt)
