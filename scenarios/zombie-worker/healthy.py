"""A killed child lies unreaped while the parent waits for a slow Pool task that does not need it."""

import multiprocessing
import time


def decode(index):
    time.sleep(2.5 if index == 5 else 0)
    return index * index


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    monitor = context.Process(target=time.sleep, args=(60,))
    monitor.start()
    with context.Pool(2) as pool:
        monitor.kill()
        print(pool.map(decode, range(8)))
