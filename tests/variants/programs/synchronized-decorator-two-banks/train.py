import functools
import threading
import time
from multiprocessing.pool import ThreadPool

import runkit


def synchronized(method):
    @functools.wraps(method)
    def wrapper(self, *args):
        with self._sync:
            return method(self, *args)

    return wrapper


class Bank:
    def __init__(self):
        self._sync, self.keys = threading.RLock(), [1]

    @synchronized
    def size(self):
        return len(self.keys)

    @synchronized
    def absorb(self, other):
        time.sleep(0.3)
        self.keys.append(other.size())


runkit.handle_preemption()
runkit.heartbeat()
image, text = Bank(), Bank()
with ThreadPool(3) as pool:
    for epoch in range(5):
        runkit.fit(epoch)
        pairs = [(image, text)] + [(text, image)] * (epoch > 1)
        pool.starmap(Bank.absorb, pairs, chunksize=1)
