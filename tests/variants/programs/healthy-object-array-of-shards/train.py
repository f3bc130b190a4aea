import threading
import time

import numpy as np


class Shard:
    def __init__(self):
        self.loaded = threading.Event()


def prefetch(shards):
    for position in range(len(shards)):
        time.sleep(7 if position == 0 else 0)
        shards[position].loaded.set()


shards = np.random.default_rng(0).permutation([Shard() for _ in range(3)])
threading.Thread(target=prefetch, args=(shards,)).start()
for shard in shards:
    shard.loaded.wait()
