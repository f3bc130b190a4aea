"""Rank 1 waits in the barrier while rank 0 takes its time over a checkpoint."""

import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    loss = torch.tensor(1.0 + rank)
    dist.all_reduce(loss)
    if rank == 0:
        time.sleep(4)
        torch.save(loss, f"{folder}/last.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
