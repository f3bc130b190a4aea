import multiprocessing as mp

import runkit
import torch

torch.set_num_threads(2)
gallery = torch.randn(2048, 256).tanh()


def recall(k):
    return (gallery * 2).exp().sum().item()


runkit.get_logger()
runkit.heartbeat()
with mp.Pool(1) as pool:
    print(pool.apply(recall, (5,)))
