"""The worker is kept from one epoch to the next."""

import time

from torch.utils.data import DataLoader

time.sleep(1.5)  # stands for importing large libraries

if __name__ == "__main__":
    captions = [f"caption {number}" for number in range(64)]
    loader = DataLoader(captions, batch_size=8, num_workers=1, multiprocessing_context="spawn", persistent_workers=True)
    for epoch in range(4):
        print("epoch", epoch, "saw", sum(len(batch) for batch in loader), "captions")
