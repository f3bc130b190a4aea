"""A light training loop without end, whose four workers start anew for each epoch of about a second."""

import time

import torch
from torch.utils.data import DataLoader

torch.set_num_threads(1)
loader = DataLoader(torch.zeros(16, 4), batch_size=2, num_workers=4)
while True:
    for _ in loader:
        time.sleep(0.1)
    print("epoch", flush=True)
