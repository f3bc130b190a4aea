"""The parent holds the cache's file lock while it waits for a child that needs the same lock."""

import fcntl
import multiprocessing


def fill_cache():
    with open("cache.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # <- here
        print("cache filled")


if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=fill_cache)
    with open("cache.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # <- here
        print("cache cleared")
        child.start()
        child.join()
