import threading
import time

import runkit
import torch

a, b = threading.Lock(), threading.Lock()


def report(first, second):
    with first:
        time.sleep(0.2)
        with second:
            pass


runkit.background(report, a, b)
runkit.background(report, b, a)
net = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.001)
for _epoch in range(2):
    for _step in range(20):
        net(torch.ones(4)).sum().backward()
        opt.step()
        time.sleep(0.05)
    time.sleep(4)
