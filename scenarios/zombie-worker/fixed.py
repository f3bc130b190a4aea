"""Use ProcessPoolExecutor, which raises an error when a worker dies."""

import multiprocessing
import os
import signal
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor


def decode(index):
    if index == 5:
        os.kill(os.getpid(), signal.SIGKILL)  # stands for a crash in native code
    return index * index


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, mp_context=context) as pool:
        try:
            print(list(pool.map(decode, range(8))))
        except BrokenExecutor as error:
            print("decoding failed:", error)
