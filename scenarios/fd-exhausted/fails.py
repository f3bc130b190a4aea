"""The loop keeps each batch's labels, and each of them keeps a descriptor open."""

import resource

import torch
from torch.utils.data import DataLoader, TensorDataset

resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))  # usually 1024, which only takes longer

if __name__ == "__main__":
    loader = DataLoader(TensorDataset(torch.rand(150, 4), torch.arange(150)), num_workers=1)
    all_labels = []
    for _, labels in loader:  # <- here
        all_labels.append(labels)  # <- here
    print("largest label", torch.cat(all_labels).max().item())
