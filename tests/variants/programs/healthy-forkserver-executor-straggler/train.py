import multiprocessing as mp
import time
from concurrent import futures


def refine(seconds):
    value, deadline = 0.5, time.monotonic() + seconds
    while time.monotonic() < deadline:
        value = 3.9 * value * (1 - value)
    return value


def main():
    with futures.ProcessPoolExecutor(2, mp_context=mp.get_context("forkserver")) as pool:
        done, _ = futures.wait([pool.submit(refine, seconds) for seconds in (0.1, 8, 0.1)])
    print(len(done))


if __name__ == "__main__":
    main()
