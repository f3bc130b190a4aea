"""One rank is late for the rendezvous, but comes."""

import tempfile
import time

import torch.distributed as dist
import torch.multiprocessing as mp

PROCESSES = 2
WORLD_SIZE = PROCESSES


def train(rank, folder):
    time.sleep(4 * rank)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=WORLD_SIZE)
    print("rank", rank, "is ready")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(train, (folder,), nprocs=PROCESSES, start_method="fork")
