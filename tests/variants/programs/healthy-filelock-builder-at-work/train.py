import multiprocessing as mp
import time

from filelock import FileLock


def refine(seconds):
    value, deadline = 0.5, time.monotonic() + seconds
    while time.monotonic() < deadline:
        value = 3.9 * value * (1 - value)
    return value


def build(begun):
    with FileLock("index.lock"):
        begun.set()
        refine(8)


def main():
    ctx = mp.get_context("spawn")
    begun = ctx.Event()
    ctx.Process(target=build, args=(begun,)).start()
    begun.wait()
    with FileLock("index.lock"):
        print("index ready")


if __name__ == "__main__":
    main()
