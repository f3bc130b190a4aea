"""Rank 1 handles its KeyError, and waits in the handler for rank 0, which is slow."""

import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

CLASSES = {"cat": 0, "dog": 1}


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    try:
        label = CLASSES[["cat", "Dog"][rank]]
        time.sleep(4)
        dist.all_reduce(torch.tensor(label))
    except KeyError:
        dist.all_reduce(torch.tensor(0))
    finally:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
