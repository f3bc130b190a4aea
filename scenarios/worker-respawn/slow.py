"""Every epoch starts a new worker, which imports torch and repeats the script's slow set-up."""

import time

from torch.utils.data import DataLoader

time.sleep(1.5)  # stands for importing large libraries

if __name__ == "__main__":
    captions = [f"caption {number}" for number in range(64)]
    loader = DataLoader(captions, batch_size=8, num_workers=1, multiprocessing_context="spawn")  # <- here
    for epoch in range(4):
        print("epoch", epoch, "saw", sum(len(batch) for batch in loader), "captions")
