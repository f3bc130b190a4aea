import multiprocessing
import threading

import numpy as np

inside, forked = threading.Event(), threading.Event()


class Order(list):
    def __setitem__(self, position, value):
        inside.set()
        forked.wait()
        super().__setitem__(position, value)


def reorder():
    np.random.shuffle(Order(range(4)))


def draw(size):
    return np.random.rand(size)  # <- here


if __name__ == "__main__":
    threading.Thread(target=reorder).start()
    inside.wait()
    with multiprocessing.Pool(1) as pool:
        forked.set()
        print(pool.map(draw, [2]))
