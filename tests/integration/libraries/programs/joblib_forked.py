import polars as pl
from joblib import Parallel, delayed


def count(size):
    return pl.DataFrame({"key": range(size)}).group_by("key").len().height  # <- here


if __name__ == "__main__":
    count(1000)
    print(Parallel(n_jobs=2, backend="multiprocessing")([delayed(count)(1000)]))
