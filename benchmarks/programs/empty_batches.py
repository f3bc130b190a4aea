"""Prints the CPU seconds of a real batch that holds one number, with the workers' share, for 0 and 2 workers."""

import os

from torch.utils.data import DataLoader

BATCHES = 2000

for workers in (0, 2):
    began = sum(os.times()[:4])
    for _ in DataLoader(range(BATCHES), num_workers=workers):
        pass
    print((sum(os.times()[:4]) - began) / BATCHES)
