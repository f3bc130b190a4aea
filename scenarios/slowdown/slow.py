"""Every step sends the whole history to a tracker, so each takes longer than the one before."""

import time

import torch


def send(rows):
    time.sleep(0.0004 * len(rows))  # stands for a request to a tracker  # <- here


weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.01)
history = []
for _ in range(290):
    loss = weight.square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.005)  # stands for a larger model
    history.append(loss.item())
    send(history)
