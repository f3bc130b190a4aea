"""Rank 1 raises KeyError, and its `finally` waits in a barrier while rank 0 waits in all_reduce."""

import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

CLASSES = {"cat": 0, "dog": 1}


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    try:
        label = CLASSES[["cat", "Dog"][rank]]  # <- here
        dist.all_reduce(torch.tensor(label))
    finally:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
