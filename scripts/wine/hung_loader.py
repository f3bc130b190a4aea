"""A spawn DataLoader whose workers each take a lock twice."""

import threading

from torch.utils.data import DataLoader, Dataset

cache_lock = threading.Lock()


class Cached(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        with cache_lock:
            return self.refill(index) if index >= 16 else index

    def refill(self, index):
        with cache_lock:  # <- here
            return index


if __name__ == "__main__":
    for batch in DataLoader(Cached(), batch_size=4, num_workers=2):
        print(batch.tolist(), flush=True)
