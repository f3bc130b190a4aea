"""A small DDP job whose last rank goes wrong in the way that its argument names."""

import os
import sys
import time

import torch
import torch.distributed as dist

FAULT = sys.argv[1]
RANK, LAST = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]) - 1


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        if FAULT == "blocked" and index == 3 and RANK == LAST:
            os.mkfifo("rows.fifo")
            open("rows.fifo").close()  # the blocked line
        return torch.ones(4)


def evaluate():
    while not os.path.exists("done"):
        sum(range(100_000))
        print("evaluating", flush=True)
        time.sleep(0.02)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
for step, rows in enumerate(torch.utils.data.DataLoader(Rows(), num_workers=1)):
    model(rows).sum().backward()
    if step == 1:
        open(f"ready.{os.getpid()}.pid", "w").close()
        if FAULT == "slow" and RANK == LAST:
            evaluate()
dist.barrier()
dist.destroy_process_group()
