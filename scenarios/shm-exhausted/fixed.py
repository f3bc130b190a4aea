"""Keep fewer batches on their way, where /dev/shm cannot be made larger."""

import time

import torch
from torch.utils.data import DataLoader

volumes = torch.rand(1, 64, 64, 64).expand(96, -1, -1, -1)

if __name__ == "__main__":
    loader = DataLoader(volumes, batch_size=8, num_workers=1, prefetch_factor=1)
    for batch in loader:
        time.sleep(0.2)  # stands for the training step
        print("mean", batch.mean().item())
