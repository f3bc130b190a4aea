"""Start the child with spawn: it then starts threads of its own."""

import multiprocessing

import torch


def evaluate(features):
    print("mean", features.exp().mean().item())


if __name__ == "__main__":
    torch.set_num_threads(2)
    features = torch.rand(1000, 1000).sqrt()
    context = multiprocessing.get_context("spawn")
    child = context.Process(target=evaluate, args=(features,))
    child.start()
    child.join()
