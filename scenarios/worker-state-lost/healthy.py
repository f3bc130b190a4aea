"""Each worker opens its own file on first use, and counts its reads for a log line."""

from torch.utils.data import DataLoader, IterableDataset


class Shuffled(IterableDataset):
    def __init__(self):
        self.file = None
        self.reads = 0

    def __iter__(self):
        if self.file is None:
            self.file = open(__file__)  # noqa: SIM115
        for line in self.file:
            self.reads += 1
            yield len(line)
        print("worker read", self.reads, "lines")


if __name__ == "__main__":
    dataset = Shuffled()
    loader = DataLoader(dataset, batch_size=8, num_workers=1, multiprocessing_context="fork")
    for epoch in range(3):
        print("epoch", epoch, [batch.tolist() for batch in loader])
