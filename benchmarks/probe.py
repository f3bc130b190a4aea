"""What the probe adds to a job: at start-up, per batch, per worker and per epoch over a large dataset.

Each figure is the difference between the best of several runs with the probe and without it.
Run: python benchmarks/probe.py
"""

import os
import resource
import subprocess
import sys

from hangdoctor.collect.channel import Channel

# The iterator does nothing, so that the probe is not lost in the noise of a real batch.
BATCH = """
import time, timeit
from torch.utils.data import dataloader
import sys
loaders = sys.modules.get("_hangdoctor_probe.loaders")
iterator = iter(dataloader.DataLoader(range(8)))
step = lambda iterator: None
step = loaders._wrap_next(step, None) if loaders else step
print(min(timeit.repeat("step(iterator)", globals=globals(), number=500, repeat=1000)) / 500)
"""
WORKER = """
import multiprocessing, resource, threading
def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
for _ in range(4):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
began = cpu()
for _ in range(100):
    child = multiprocessing.get_context("fork").Process()
    child.start()
    child.join()
print((cpu() - began) / 100)
"""
LARGE_DATASET = """
import sys, time
from torch.utils.data import DataLoader, Dataset
class Item:
    __slots__ = ("label",)
class Items(Dataset):
    def __init__(self): self.items = [Item() for _ in range(10_000_000)]
    def __len__(self): return len(self.items)
    def __getitem__(self, index): return index
dataset = Items()
probe = sys.modules["_hangdoctor_probe"]
began = time.process_time()
probe.datasets.holdings(dataset), probe.datasets.heaviest(dataset), probe.workers._State(dataset).compare()
print(time.process_time() - began)
"""


def reported(code, environment, runs):
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command, env=environment)) for _ in range(runs))


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def start_up(environment):
    began = children_cpu()
    subprocess.run([sys.executable, "-c", "pass"], env=environment, check=True)
    return children_cpu() - began


def main():
    channel = Channel.create()
    try:
        bare, probed = dict(os.environ), channel.environment(os.environ)
        starts = [(start_up(probed), start_up(bare)) for _ in range(40)]
        print(f"start-up:   {1e3 * (min(one for one, _ in starts) - min(one for _, one in starts)):.1f} ms of CPU")
        print(f"per batch:  {1e6 * (reported(BATCH, probed, 1) - reported(BATCH, bare, 1)):.2f} µs")
        added = reported(WORKER, probed, 3) - reported(WORKER, bare, 3)
        print(f"per worker: {1e3 * added:.1f} ms of CPU, forked beside four threads")
        print(f"looking at a dataset of ten million objects: {1e3 * reported(LARGE_DATASET, probed, 1):.1f} ms of CPU")
    finally:
        channel.close()


if __name__ == "__main__":
    main()
