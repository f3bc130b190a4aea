"""A kernel that takes several seconds, and ends."""

import torch

CYCLES = 10**10

loss = torch.ones(1, device="cuda")
torch.cuda._sleep(CYCLES)
print(loss.item())
