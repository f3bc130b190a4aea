"""The queue is empty for a while, but its reader is alive and delivers."""

import multiprocessing
import time


def read(batches):
    time.sleep(2.5)
    for start in range(0, 12, 4):
        batches.put(list(range(start, start + 4)))
    batches.put(None)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    batches = context.Queue()
    reader = context.Process(target=read, args=(batches,))
    reader.start()
    while (batch := batches.get()) is not None:
        print("trained on", batch)
    reader.join()
