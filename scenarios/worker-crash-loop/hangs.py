"""The Pool's initializer raises, so each worker dies at start and is replaced by another that does too."""

import multiprocessing

settings = {}


def set_up(config):
    settings["scale"] = config["scale"]  # <- here


def rescale(value):
    return value * settings["scale"]


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    config = {"scaling": 2}
    with context.Pool(1, initializer=set_up, initargs=(config,)) as pool:  # <- here
        print(pool.map(rescale, range(8)))  # <- here
