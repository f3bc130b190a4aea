"""The child waits for a file lock that the parent holds for a while."""

import fcntl
import multiprocessing
import time


def fill_cache():
    with open("cache.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print("cache filled")


if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=fill_cache)
    with open("cache.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print("cache cleared")
        child.start()
        time.sleep(2.5)
    child.join()
