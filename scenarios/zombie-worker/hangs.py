"""A Pool worker is killed in mid-task. The Pool replaces the worker, but not the task."""

import multiprocessing
import os
import signal


def decode(index):
    if index == 5:
        os.kill(os.getpid(), signal.SIGKILL)  # stands for a crash in native code
    return index * index


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with context.Pool(2) as pool:
        print(pool.map(decode, range(8)))  # <- here
