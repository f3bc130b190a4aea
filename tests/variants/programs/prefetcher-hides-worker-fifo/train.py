import os
import queue

import runkit
import torch
from torch.utils.data import DataLoader, Dataset


class Files(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        with open(self.paths[i], "rb") as f:
            return torch.tensor([float(len(f.read()))])


def prefetched(source):
    ahead = queue.Queue(2)

    def pump():
        for batch in source:
            ahead.put(batch)
        ahead.put(None)

    runkit.background(pump, name="prefetch")
    while (batch := ahead.get()) is not None:
        yield batch


paths = [f"{i}.wav" for i in range(12)]
for p in paths:
    os.mkfifo(p) if p == "9.wav" else open(p, "w").close()
runkit.heartbeat()
net = torch.nn.Linear(1, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for x in prefetched(DataLoader(Files(paths), batch_size=2, num_workers=2)):
    net(x).sum().backward()
    opt.step()
