"""Every rank calls all_reduce; only the printing depends on the rank."""

import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    loss = torch.tensor(1.0 + rank)
    dist.all_reduce(loss)
    if rank == 0:
        print("mean loss", loss.item() / 2)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=2, start_method="fork")
