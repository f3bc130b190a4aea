"""After a line of input, trains a small CNN for an epoch, and prints the CPU seconds with those of its two workers.

With the argument `unwrapped`, it first takes off everything of the probe's that runs for each batch.
"""

import multiprocessing.connection
import multiprocessing.queues
import resource
import socket
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, dataloader

IMAGES = 60_000


class Digits(Dataset):
    def __init__(self):
        self.images = torch.randint(256, (1000, 1, 28, 28), dtype=torch.uint8)

    def __len__(self):
        return IMAGES

    def __getitem__(self, index):
        return self.images[index % 1000] / 255, index % 10


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def unwrap():
    sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks.clear()
    for owner, *names in (
        (socket.socket, "accept"),
        (multiprocessing.connection._ConnectionBase, "send", "recv"),
        (multiprocessing.queues.Queue, "put", "get"),
        (dataloader._DatasetKind, "create_fetcher"),
        (dataloader._BaseDataLoaderIter, "__next__"),
    ):
        for name in names:
            setattr(owner, name, getattr(owner, name).__wrapped__)


if sys.argv[1:] == ["unwrapped"]:
    unwrap()
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(
    nn.Conv2d(1, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(576, 10)
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = DataLoader(Digits(), batch_size=64, num_workers=2)
print("ready", flush=True)
input()
began = cpu_seconds()
for images, labels in loader:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
print("seconds", cpu_seconds() - began, flush=True)
input()
