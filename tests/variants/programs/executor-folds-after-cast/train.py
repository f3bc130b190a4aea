import multiprocessing as mp
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch


def fold_error(seed):
    table = torch.from_numpy(np.random.default_rng(seed).random((600, 600)))
    return table.float().square().mean().item()


def main():
    torch.set_num_threads(2)
    print("baseline", fold_error(0), flush=True)
    with ProcessPoolExecutor(2, mp_context=mp.get_context("fork")) as pool:
        print(list(pool.map(fold_error, range(1, 5))))


if __name__ == "__main__":
    main()
