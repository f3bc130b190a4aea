import threading
import time

import runkit
import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm


class Meter:
    def __init__(self):
        self.mutex, self.seen = threading.Lock(), 0

    def tick(self):
        with self.mutex:
            self.seen += 1

    def publish(self):
        with self.mutex:
            time.sleep(2)


class Clips(Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, i):
        METER.tick()
        return torch.randn(4)


METER = Meter()
runkit.status_server()
net = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
loader = DataLoader(Clips(), batch_size=4, num_workers=2)
for epoch in range(4):
    for x in tqdm(loader):
        net(x).sum().backward()
        opt.step()
    if epoch == 1:
        runkit.background(METER.publish, name="publisher")
        time.sleep(0.1)
