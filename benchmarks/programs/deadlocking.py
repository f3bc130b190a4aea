"""Trains for a while and then deadlocks, printing the time: deadlocking.py fork|cycle|worker SECONDS."""

import sys
import threading
import time

from torch.utils.data import DataLoader

first, second = threading.Lock(), threading.Lock()
both = threading.Barrier(2)


def announce():
    print("onset", time.monotonic(), flush=True)


class Samples:
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        with first:
            if kind == "worker" and time.monotonic() > due:
                announce()
                with first:
                    pass
            return index


def refresh():
    with first:
        both.wait()
        time.sleep(0.3)
        with second:
            pass


kind, due = sys.argv[1], time.monotonic() + float(sys.argv[2])
loader = DataLoader(Samples(), num_workers=2)
for _ in loader:
    time.sleep(0.02)
    if kind != "worker" and time.monotonic() > due:
        break
threading.Thread(target=refresh, name="refresh").start()
if kind == "fork":
    both.wait()
    announce()
    list(loader)
with second:
    both.wait()
    announce()
    with first:
        pass
