import threading

import runkit
import torch


class Recorder:
    def __init__(self):
        self.guard, self.norms = threading.Lock(), []

    def hook(self, grad):
        with self.guard:
            self.norms.append(grad.norm())

    def step(self, loss, opt):
        with self.guard:
            loss.backward()
            opt.step()


runkit.heartbeat()
net, recorder = torch.nn.Linear(4, 1), Recorder()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(40):
    if step == 20:
        net.weight.register_hook(recorder.hook)
    recorder.step(net(torch.randn(2, 4)).sum(), opt)
