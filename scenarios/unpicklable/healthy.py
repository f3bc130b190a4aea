"""The job finds that its dataset cannot be pickled, and loads in the main process instead."""

import multiprocessing
import pickle


class Samples:
    def __init__(self, scale):
        self.transform = lambda value: value * scale


def load(samples):
    print([samples.transform(index) for index in range(4)])


if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=load, args=(Samples(0.5),))
    try:
        worker.start()
        worker.join()
    except (AttributeError, pickle.PicklingError):
        load(Samples(0.5))
