import random

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset


class Video(Dataset):
    def __init__(self):
        self.reads, self.reader = 0, None

    def __len__(self):
        return 48

    def __getitem__(self, i):
        if self.reads % 10 == 0:
            self.reader = open(__file__, "rb")
        self.reads += 1
        self.reader.seek(i)
        return torch.tensor(list(self.reader.read(4))).float()


class Shuffled(IterableDataset):
    def __init__(self):
        self.buffer, self.random = [], random.Random(0)

    def __iter__(self):
        for i in range(40):
            self.buffer.append(torch.ones(4) * i)
            if len(self.buffer) > 8:
                yield self.buffer.pop(self.random.randrange(8))


net = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.001)
loaders = [DataLoader(d, batch_size=4, num_workers=1) for d in (Video(), Shuffled())]
for _epoch in range(3):
    for loader in loaders:
        for x in loader:
            net(x).sum().backward()
            opt.step()
