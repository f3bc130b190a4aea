"""Set the event in a finally block, so that every way out sets it."""

import threading

ready = threading.Event()
cache = {"train": [1, 2, 3]}


def warm_up(split):
    try:
        if split in cache:
            return
        cache[split] = [4, 5, 6]
    finally:
        ready.set()


threading.Thread(target=warm_up, args=("train",), name="warm-up").start()
ready.wait()
print("training on", cache["train"])
