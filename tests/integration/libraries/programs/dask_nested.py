from concurrent.futures import ThreadPoolExecutor

import dask


def outer():
    return dask.delayed(sum)([1, 2]).compute()  # <- here


dask.config.set(pool=ThreadPoolExecutor(1))
print(dask.delayed(outer)().compute())
