"""The loop keeps its labels too, and comes close to the limit without reaching it."""

import resource

import torch
from torch.utils.data import DataLoader, TensorDataset

resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))  # usually 1024, which only takes longer

if __name__ == "__main__":
    loader = DataLoader(TensorDataset(torch.rand(50, 4), torch.arange(50)), num_workers=1)
    all_labels = []
    for _, labels in loader:
        all_labels.append(labels)
    print("largest label", torch.cat(all_labels).max().item())
