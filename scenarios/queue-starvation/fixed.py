"""Send an end marker, however the reader ends."""

import multiprocessing


def read(batches):
    try:
        for start in range(0, 12, 4):
            batches.put(list(range(start, start + 4)))
    finally:
        batches.put(None)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    batches = context.Queue()
    reader = context.Process(target=read, args=(batches,))
    reader.start()
    while (batch := batches.get()) is not None:
        print("trained on", batch)
    reader.join()
