"""A kernel that does not end: the program waits at the next line that needs a result."""

import torch

CYCLES = 10**15

loss = torch.ones(1, device="cuda")
torch.cuda._sleep(CYCLES)
print(loss.item())  # <- here
