"""Use a partial of a function that has a name at the top level of a module."""

import functools
import multiprocessing
import operator


class Samples:
    def __init__(self, scale):
        self.transform = functools.partial(operator.mul, scale)


def load(samples):
    print([samples.transform(index) for index in range(4)])


if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=load, args=(Samples(0.5),))
    worker.start()
    worker.join()
