import sqlite3

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Tokens(Dataset):
    def __init__(self):
        self.data = self.rng = self.db = None
        self.handles = {}

    def __len__(self):
        return 64

    def __getitem__(self, i):
        if self.data is None:
            self.data = np.memmap("t.bin", dtype="float32", mode="r")
            self.rng = np.random.default_rng(get_worker_info().seed)
            self.db = sqlite3.connect(":memory:")
            self.length = len(self.data)
        if i % 2 not in self.handles:
            self.handles[i % 2] = open("t.bin", "rb")
        at = self.rng.integers(self.length - 4)
        return torch.tensor(self.data[at : at + 4])


np.ones(100, "float32").tofile("t.bin")
net = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for _epoch in range(3):
    for x in DataLoader(Tokens(), batch_size=8, num_workers=2):
        net(x).sum().backward()
        opt.step()
