"""The DataLoader forks while a thread holds a lock, so each worker gets a copy that stays locked."""

import threading
import time

from torch.utils.data import DataLoader, Dataset

cache_lock = threading.Lock()


def refresh():
    with cache_lock:  # <- here
        time.sleep(5)  # stands for a download


class Samples(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        with cache_lock:  # <- here
            return index


if __name__ == "__main__":
    threading.Thread(target=refresh, name="refresh", daemon=True).start()
    time.sleep(0.5)  # stands for building the model
    loader = DataLoader(Samples(), batch_size=8, num_workers=2, multiprocessing_context="fork")
    for batch in loader:
        print("trained on", batch.tolist())
