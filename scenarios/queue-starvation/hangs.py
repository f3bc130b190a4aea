"""The reader ends without saying so, and the loop waits for one more batch."""

import multiprocessing


def read(batches):
    for start in range(0, 12, 4):
        batches.put(list(range(start, start + 4)))


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    batches = context.Queue()
    reader = context.Process(target=read, args=(batches,))
    reader.start()
    while (batch := batches.get()) is not None:  # <- here
        print("trained on", batch)
    reader.join()
