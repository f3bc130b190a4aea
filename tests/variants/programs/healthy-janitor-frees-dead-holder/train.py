import multiprocessing as mp
import os
import time

import runkit


def write(lock):
    with lock:
        os._exit(1)


def janitor(proc, lock):
    time.sleep(4)
    if proc.exitcode:
        lock.release()


lock = mp.Lock()
p = mp.Process(target=write, args=(lock,))
p.start()
p.join()
runkit.background(janitor, p, lock)
with lock:
    runkit.fit(0)
