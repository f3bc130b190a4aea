import filelock
import torch
from torch.utils.data import DataLoader


def open_cache(_):
    with filelock.FileLock("cache.lock"):
        open("cache.bin", "ab").close()


def main():
    loader = DataLoader(
        torch.randn(32, 2), batch_size=8, num_workers=1, worker_init_fn=open_cache, multiprocessing_context="forkserver"
    )
    with filelock.FileLock("cache.lock"):
        mean = sum(batch.mean() for batch in loader) / len(loader)
    print(mean)


if __name__ == "__main__":
    main()
