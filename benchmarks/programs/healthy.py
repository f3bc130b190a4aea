"""A healthy job without end: healthy.py WORKERS|computing|sleeping."""

import sys
import time

import torch
from torch.utils.data import DataLoader

kind = sys.argv[1]
torch.set_num_threads(1)
if kind.isdigit():
    batches = iter(DataLoader(range(10**9), batch_size=8, num_workers=int(kind)))
print("ready", flush=True)
while True:
    if kind == "computing":
        torch.rand(200, 200) @ torch.rand(200, 200)
    elif kind == "sleeping":
        print("polled", flush=True)
        time.sleep(2)
    else:
        next(batches)
        time.sleep(0.1)
