"""The event is set late, by a thread that is alive all along."""

import threading
import time

ready = threading.Event()
cache = {"train": [1, 2, 3]}


def warm_up(split):
    time.sleep(2.5)
    cache[split] = [4, 5, 6]
    ready.set()


threading.Thread(target=warm_up, args=("train",), name="warm-up").start()
ready.wait()
print("training on", cache["train"])
