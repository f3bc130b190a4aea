import multiprocessing as mp
import os
import time

results = mp.get_context("fork").SimpleQueue()
if (middle := os.fork()) == 0:
    os.setsid()
    if os.fork() == 0:
        time.sleep(7)
        results.put("indexed")
    os._exit(0)
os.waitpid(middle, 0)
print(results.get())
