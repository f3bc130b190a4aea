"""Rank 0 uploads the loss after every step, and rank 1 waits for it in the next all_reduce."""

import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def upload(losses):
    time.sleep(0.2)  # stands for a request to a tracking server
    losses.clear()


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    losses = []
    for step in range(1, 41):
        time.sleep(0.02)  # stands for a training step
        loss = torch.tensor(1.0 / step)
        dist.all_reduce(loss)
        losses.append(loss.item())
        if rank == 0:
            upload(losses)  # <- here
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
