import multiprocessing as mp
import os
import signal
import time

import runkit


def trial(counter, started):
    for epoch in range(4):
        with counter.get_lock():
            started.set()
            runkit.fit(epoch, 25)
            counter.value += 1


def pause(proc):
    os.kill(proc.pid, signal.SIGSTOP)


counter, started = mp.Value("i"), mp.Event()
low, high = (mp.Process(target=trial, args=(counter, started)) for _ in range(2))
low.start()
started.wait()
time.sleep(0.2)
pause(low)
high.start()
high.join()
os.kill(low.pid, signal.SIGCONT)
