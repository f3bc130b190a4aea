"""The parent forks before any parallel operation, so the child starts OpenMP threads of its own."""

import multiprocessing
import time

import torch


def evaluate():
    features = torch.rand(1000, 1000)
    deadline = time.monotonic() + 2.5
    while time.monotonic() < deadline:
        mean = features.exp().mean().item()
    print("mean", mean)


if __name__ == "__main__":
    torch.set_num_threads(2)
    child = multiprocessing.get_context("fork").Process(target=evaluate)
    child.start()
    child.join()
