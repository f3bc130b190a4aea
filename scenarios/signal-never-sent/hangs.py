"""The warm-up thread has nothing to do and returns without setting the event."""

import threading

ready = threading.Event()
cache = {"train": [1, 2, 3]}


def warm_up(split):
    if split in cache:
        return
    cache[split] = [4, 5, 6]
    ready.set()


threading.Thread(target=warm_up, args=("train",), name="warm-up").start()
ready.wait()  # <- here
print("training on", cache["train"])
