import multiprocessing as mp
from concurrent.futures import ProcessPoolExecutor

INK = [5, 2, 0, 7, 1, 0, 3, 4]


def patch(index):
    while True:
        if INK[index] > 0:
            return INK[index]
        index = (7 - index) % len(INK)


def main():
    with ProcessPoolExecutor(1, mp_context=mp.get_context("spawn")) as pool:
        for value in pool.map(patch, range(8)):
            print(value, flush=True)


if __name__ == "__main__":
    main()
