import multiprocessing
import threading

import numpy as np


def skip():
    np.random.get_bit_generator().random_raw(10**13, output=False)


def draw(size):
    return np.random.rand(size)  # <- here


if __name__ == "__main__":
    threading.Thread(target=skip, daemon=True).start()
    lock = np.random.get_bit_generator().lock
    while lock.acquire(timeout=0.1):
        lock.release()
    with multiprocessing.Pool(1) as pool:
        print(pool.map(draw, [2]))
