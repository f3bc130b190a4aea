"""Prints the CPU seconds of one batch's calls without the probe and with it, for a loader without and with workers.

The probe goes in over methods that do nothing, since a real batch varies by more than it adds.
"""

import multiprocessing.queues
import sys
import time
import timeit

from torch.utils.data import DataLoader, dataloader

import hangdoctor.probe

Queue, Iterator = multiprocessing.queues.Queue, dataloader._BaseDataLoaderIter
NOTHING = (
    lambda self: None,
    lambda self, obj, block=True, timeout=None: None,
    lambda self, block=True, timeout=None: None,
)
TRAINER = "indices.put(0); results.get(timeout=5); next(iterator)"
WORKER = "indices.get(timeout=5); results.put(0)"


def use(methods):
    Iterator.__next__, Queue.put, Queue.get = methods


use(NOTHING)
hangdoctor.probe.install(sys.argv[1], int(sys.argv[2]))
WRAPPED = Iterator.__next__, Queue.put, Queue.get
names = {"__name__": dataloader.__name__, "iterator": iter(DataLoader(range(8)))}
names |= {"indices": multiprocessing.Queue(), "results": multiprocessing.Queue()}
for statement in ("next(iterator)", TRAINER, WORKER):
    timer, best = timeit.Timer(statement, timer=time.thread_time, globals=names), [1.0, 1.0]
    for _ in range(200):
        for side, methods in enumerate((NOTHING, WRAPPED)):
            use(methods)
            best[side] = min(best[side], timer.timeit(1000) / 1000)
    print(best[1] - best[0])
