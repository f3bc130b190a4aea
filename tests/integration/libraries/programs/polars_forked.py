import multiprocessing

import polars as pl


def count(size):
    return pl.DataFrame({"key": range(size)}).group_by("key").len().height  # <- here


if __name__ == "__main__":
    count(1000)
    with multiprocessing.Pool(1) as pool:
        print(pool.map(count, [1000]))
