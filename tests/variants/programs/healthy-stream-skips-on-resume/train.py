import random
import threading
import time

import torch
from torch.utils.data import DataLoader, IterableDataset

metrics_lock = threading.Lock()


def flush_metrics():
    with metrics_lock:
        time.sleep(3)


class Stream(IterableDataset):
    passes = 0

    def __iter__(self):
        deadline = time.monotonic() + 8 * self.passes
        self.passes += 1
        while time.monotonic() < deadline:
            random.random()
        return iter(torch.randn(16, 2))


def main():
    threading.Thread(target=flush_metrics, daemon=True).start()
    loader = DataLoader(Stream(), batch_size=4, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        for batch in loader:
            print(epoch, batch.mean().item(), flush=True)


if __name__ == "__main__":
    main()
