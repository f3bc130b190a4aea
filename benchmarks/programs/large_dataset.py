"""Prints the CPU seconds of making a dataset of ten million objects, and of every look that the probe takes at one."""

import gc
import os
import sys
import time

from torch.utils.data import Dataset


class Item:
    __slots__ = ("label",)


class Items(Dataset):
    def __init__(self):
        self.items = [Item() for _ in range(10_000_000)]


gc.disable()
probe, began = sys.modules["_hangdoctor_probe"].MODULES["_hangdoctor_probe.dataloader"], time.process_time()
dataset = Items()
made = time.process_time()
probe.dataset_size.holdings(dataset), probe.dataset_size.heaviest(dataset), probe.worker_state._State(dataset).compare()
print(made - began, time.process_time() - made, flush=True)
os._exit(0)
