"""A worker caches every sample that it decodes, until the kernel kills it."""

import time

import torch
from torch.utils.data import DataLoader, Dataset


class Scans(Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 100

    def __getitem__(self, index):
        self.cache[index] = torch.ones(2_000_000)
        return self.cache[index].mean()


if __name__ == "__main__":
    for batch in DataLoader(Scans(), batch_size=2, num_workers=1):  # <- here
        time.sleep(0.1)  # stands for the training step
        print("mean", batch.mean().item())
