"""The dataset counts epochs to vary its order, but only the workers' copies ever count."""

import random

from torch.utils.data import DataLoader, IterableDataset


class Shuffled(IterableDataset):
    def __init__(self):
        self.epoch = 0

    def __iter__(self):
        self.epoch += 1  # <- here
        yield from random.Random(self.epoch).sample(range(8), 8)


if __name__ == "__main__":
    dataset = Shuffled()
    loader = DataLoader(dataset, batch_size=8, num_workers=1, multiprocessing_context="fork")
    for epoch in range(3):
        print("epoch", epoch, [batch.tolist() for batch in loader])
