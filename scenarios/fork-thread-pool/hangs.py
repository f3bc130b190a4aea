"""The parent starts torch's OpenMP threads, then forks; the child waits for threads that it does not have."""

import multiprocessing

import torch


def evaluate(features):
    print("mean", features.exp().mean().item())  # <- here


if __name__ == "__main__":
    torch.set_num_threads(2)
    features = torch.rand(1000, 1000).sqrt()  # <- here
    context = multiprocessing.get_context("fork")
    child = context.Process(target=evaluate, args=(features,))
    child.start()  # <- here
    child.join()
