"""The kernel's loop has a bound that it reaches."""

import torch

CYCLES = 10**6

loss = torch.ones(1, device="cuda")
torch.cuda._sleep(CYCLES)
print(loss.item())
