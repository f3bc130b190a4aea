"""The job finds that shared memory is too small for its workers, and loads in the main process instead."""

import torch
from torch.utils.data import DataLoader

volumes = torch.rand(1, 64, 64, 64).expand(96, -1, -1, -1)

if __name__ == "__main__":
    try:
        batches = list(DataLoader(volumes, batch_size=8, num_workers=2))
    except RuntimeError as error:
        print("falling back:", error)
        batches = DataLoader(volumes, batch_size=8)
    for batch in batches:
        print("mean", batch.mean().item())
