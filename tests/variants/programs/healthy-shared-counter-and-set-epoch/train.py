import multiprocessing as mp

import torch
from torch.utils.data import DataLoader, Dataset


class Crops(Dataset):
    def __init__(self):
        self.visits, self.total, self.epoch = torch.zeros(32).share_memory_(), mp.Value("i"), 0
        self.generator = torch.Generator()

    def __len__(self):
        return 32

    def __getitem__(self, i):
        self.visits[i] += 1
        with self.total.get_lock():
            self.total.value += 1
        self.generator.manual_seed(self.epoch * 100 + i)
        return torch.randn(4, generator=self.generator)


data, net = Crops(), torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for epoch in range(3):
    data.epoch = epoch
    for x in DataLoader(data, batch_size=4, num_workers=2):
        net(x).sum().backward()
        opt.step()
    print(data.total.value, data.visits.sum())
