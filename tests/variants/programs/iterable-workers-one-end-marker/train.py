import multiprocessing as mp

import runkit
import torch
from torch.utils.data import DataLoader, IterableDataset


class Stream(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        for i in iter(self.source.get, None):
            yield torch.full((4,), float(i))


def crawl(feed):
    for i in range(20):
        feed.put(i)
    feed.put(None)


feed = mp.Queue()
mp.Process(target=crawl, args=(feed,)).start()
runkit.get_logger()
net = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.001)
for x in DataLoader(Stream(feed), batch_size=2, num_workers=2):
    net(x).sum().backward()
    opt.step()
