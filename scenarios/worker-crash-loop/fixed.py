"""Correct the error that the initializer raises."""

import multiprocessing

settings = {}


def set_up(config):
    settings["scale"] = config["scale"]


def rescale(value):
    return value * settings["scale"]


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    config = {"scale": 2}
    with context.Pool(1, initializer=set_up, initargs=(config,)) as pool:
        print(pool.map(rescale, range(8)))
