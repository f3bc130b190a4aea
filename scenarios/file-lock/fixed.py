"""Release the lock before waiting for anything that needs it."""

import fcntl
import multiprocessing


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
    child.join()
