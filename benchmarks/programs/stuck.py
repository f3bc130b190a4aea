"""Processes that wait for a lock inherited at the fork: stuck.py loader|plain COUNT. Prints `stuck` once all do."""

import multiprocessing
import sys
import threading

lock = threading.Lock()
held = threading.Event()


def refresh():
    with lock:
        held.set()
        for _ in range(count):
            stuck.acquire()
    print("stuck", flush=True)


def load(index):
    stuck.release()
    with lock:
        return index


class Samples:
    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        return load(index)


kind, count = sys.argv[1], int(sys.argv[2])
stuck = multiprocessing.Semaphore(0)
if kind == "loader":
    from torch.utils.data import DataLoader
threading.Thread(target=refresh, name="refresh").start()
held.wait()
if kind == "loader":
    list(DataLoader(Samples(), num_workers=count))
workers = [multiprocessing.Process(target=load, args=(index,)) for index in range(count)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
