"""Do not keep samples in the worker."""

import time

import torch
from torch.utils.data import DataLoader, Dataset


class Scans(Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        return torch.ones(2_000_000).mean()


if __name__ == "__main__":
    for batch in DataLoader(Scans(), batch_size=2, num_workers=1):
        time.sleep(0.1)  # stands for the training step
        print("mean", batch.mean().item())
