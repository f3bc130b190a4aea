import multiprocessing as mp
import os
import signal
from concurrent.futures import ProcessPoolExecutor

import runkit


def decode(size):
    if size > 25:
        os.kill(os.getpid(), signal.SIGKILL)
    return size


try:
    with ProcessPoolExecutor(1) as trial:
        trial.submit(os._exit, 7).result()
except Exception:
    print("fast decoder unavailable")
with mp.Pool(2) as pool:
    for epoch in range(5):
        pool.map(decode, [epoch, epoch * 10])
        runkit.fit(epoch)
