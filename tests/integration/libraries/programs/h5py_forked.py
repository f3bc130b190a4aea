import multiprocessing
import threading

import h5py

inside, forked = threading.Event(), threading.Event()


def visit(name):
    inside.set()
    forked.wait()


def walk():
    with h5py.File("data.h5") as file:
        file.visit(visit)


def read(name):
    with h5py.File("data.h5") as file:  # <- here
        return file[name][0]


if __name__ == "__main__":
    with h5py.File("data.h5", "w") as file:
        file["rows"] = [1]
    threading.Thread(target=walk).start()
    inside.wait()
    with multiprocessing.Pool(1) as pool:
        forked.set()
        print(pool.map(read, ["rows"]))
