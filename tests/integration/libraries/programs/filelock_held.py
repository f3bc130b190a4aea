import multiprocessing

from filelock import FileLock


def build(name):
    with FileLock("cache.lock"):  # <- here
        return name


if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        lock = FileLock("cache.lock")
        lock.acquire()
        print(pool.map(build, ["index"]))
