"""The DataLoader forks while a thread holds a lock that all the processes share, so its release reaches them."""

import multiprocessing
import threading
import time

from torch.utils.data import DataLoader, Dataset

cache_lock = multiprocessing.get_context("fork").Lock()


def refresh():
    with cache_lock:
        time.sleep(3)  # stands for a download


class Samples(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        with cache_lock:
            return index


if __name__ == "__main__":
    threading.Thread(target=refresh, name="refresh", daemon=True).start()
    time.sleep(0.5)  # stands for building the model
    loader = DataLoader(Samples(), batch_size=8, num_workers=2, multiprocessing_context="fork")
    for batch in loader:
        print("trained on", batch.tolist())
