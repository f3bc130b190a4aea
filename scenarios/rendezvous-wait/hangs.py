"""The world size is still that of a larger run, so two processes wait for two more."""

import tempfile

import torch.distributed as dist
import torch.multiprocessing as mp

PROCESSES = 2
WORLD_SIZE = 4


def train(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=WORLD_SIZE)  # <- here
    print("rank", rank, "is ready")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=PROCESSES, start_method="fork")
