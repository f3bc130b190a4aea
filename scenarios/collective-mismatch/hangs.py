"""Rank 0 alone averages the loss, so it waits in all_reduce while rank 1 waits in the barrier."""

import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    loss = torch.tensor(1.0 + rank)
    if rank == 0:
        dist.all_reduce(loss)  # <- here
        print("mean loss", loss.item() / 2)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
