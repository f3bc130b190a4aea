"""Under spawn the dataset is pickled for each worker, and it holds a lambda."""

import multiprocessing


class Samples:
    def __init__(self, scale):
        self.transform = lambda value: value * scale  # <- here


def load(samples):
    print([samples.transform(index) for index in range(4)])


if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=load, args=(Samples(0.5),))
    worker.start()
    worker.join()
