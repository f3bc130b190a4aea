import threading
from multiprocessing import TimeoutError
from multiprocessing.pool import ThreadPool

import runkit


def telemetry():
    lock = threading.Lock()
    with lock, lock:
        pass


pool = ThreadPool(2)
for epoch in range(2):
    try:
        pool.apply_async(telemetry).get(timeout=4)
    except TimeoutError:
        runkit.fit(epoch)
