import torch
import torch.multiprocessing as mp


def run(rank, world, reports):
    rows = torch.randn(4, 8)[rank * 4 :]
    if not len(rows):
        return
    reports.put(rows.mean().item())
    if rank == 0:
        print([reports.get() for _ in range(world)])


if __name__ == "__main__":
    mp.spawn(run, args=(2, mp.get_context("spawn").SimpleQueue()), nprocs=2)
