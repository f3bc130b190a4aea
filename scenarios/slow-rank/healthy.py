"""Rank 1 waits for rank 0 as well, but only once, for one long upload."""

import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def upload(losses):
    time.sleep(3.5)  # stands for a request to a tracking server
    losses.clear()


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    losses = []
    for step in range(1, 41):
        time.sleep(0.02)  # stands for a training step
        loss = torch.tensor(1.0 / step)
        dist.all_reduce(loss)
        losses.append(loss.item())
        if rank == 0 and step == 16:
            upload(losses)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
