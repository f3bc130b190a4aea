"""Eight batches of 8 MiB are on their way at once, through a /dev/shm of 32 MiB."""

import time

import torch
from torch.utils.data import DataLoader

volumes = torch.rand(1, 64, 64, 64).expand(96, -1, -1, -1)

if __name__ == "__main__":
    loader = DataLoader(volumes, batch_size=8, num_workers=2, prefetch_factor=4)
    for batch in loader:  # <- here
        time.sleep(0.2)  # stands for the training step
        print("mean", batch.mean().item())
