"""The Pool replaces its worker after every task, on purpose."""

import multiprocessing
import time

settings = {}


def set_up(config):
    settings["scale"] = config["scale"]


def rescale(value):
    time.sleep(0.25)
    return value * settings["scale"]


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    config = {"scale": 2}
    with context.Pool(1, initializer=set_up, initargs=(config,), maxtasksperchild=1) as pool:
        print(pool.map(rescale, range(8), chunksize=1))
