"""Steps keep their speed, but in the later epochs most of the time goes to validation."""

import time

import torch
from torch.utils.data import DataLoader

weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.01)
training, validation = DataLoader(torch.ones(20)), DataLoader(torch.ones(8, 2))
for epoch in range(40):
    for batch in training:
        optimizer.zero_grad()
        (weight * batch).square().sum().backward()
        optimizer.step()
        time.sleep(0.005)  # stands for a larger model
    for _ in validation if epoch >= 25 else ():
        time.sleep(0.1)  # stands for decoding and scoring
