import random

import torch


def unseen(history):
    item = random.randint(0, 9)
    while item in history:
        item = random.randint(0, 9)
    return item


def with_negatives(histories):
    return torch.tensor([[history[-1], unseen(history)] for history in histories])
