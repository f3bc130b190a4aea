"""For each line of input, runs a DataLoader's epoch of one batch per worker, and prints the CPU seconds per worker."""

import resource
import sys
import threading

import torch
from torch.utils.data import DataLoader, Dataset


class Numbers(Dataset):
    def __init__(self):
        self.numbers = [0, 1]

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        return self.numbers[index]


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


torch.set_num_threads(1)
for _ in range(4):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
loader = DataLoader(Numbers(), num_workers=2)
for _ in sys.stdin:
    began = cpu_seconds()
    list(loader)
    print("seconds", (cpu_seconds() - began) / loader.num_workers, flush=True)
