"""The label is found, and only a rank that has succeeded waits for the others."""

import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

CLASSES = {"cat": 0, "dog": 1}


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    try:
        label = CLASSES[["cat", "Dog"][rank].lower()]
        dist.all_reduce(torch.tensor(label))
        dist.barrier()
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
