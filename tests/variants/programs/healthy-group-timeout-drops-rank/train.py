import multiprocessing as mp
import os
from datetime import timedelta

import torch.distributed as dist


def run(rank, dismissed):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{os.path.abspath('store')}", rank=rank, world_size=2)
    roll_call = dist.new_group(timeout=timedelta(seconds=7))
    if rank == 0:
        try:
            dist.barrier(roll_call)
        except RuntimeError:
            print("going on without rank 1")
        dismissed.set()
    else:
        dismissed.wait()


if __name__ == "__main__":
    context = mp.get_context("fork")
    dismissed = context.Event()
    ranks = [context.Process(target=run, args=(rank, dismissed)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
