import faulthandler
import multiprocessing as mp
import os
import threading

import runkit


def rollout():
    faulthandler.dump_traceback_later(4, exit=True, file=open(os.devnull, "w"))
    lock = threading.Lock()
    with lock, lock:
        pass


for epoch in range(2):
    p = mp.Process(target=rollout)
    p.start()
    p.join()
    runkit.fit(epoch)
