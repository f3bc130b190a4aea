import contextlib
import threading

import torch
from torch.utils.data import DataLoader, Dataset

guard = threading.Lock()


class Rows(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, i):
        with guard:
            return torch.ones(4)


def batches():
    try:
        with guard:
            it = iter(DataLoader(Rows(), num_workers=1, timeout=3.5))
        yield next(it)
    except RuntimeError:
        for w in it._workers:
            w.kill()
            with contextlib.suppress(RuntimeError):
                w.join()
        yield from DataLoader(Rows())


net = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for x in batches():
    net(x).sum().backward()
    opt.step()
