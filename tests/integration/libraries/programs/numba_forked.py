import multiprocessing

import numba


@numba.njit(parallel=True)
def total(size):
    result = 0
    for number in numba.prange(size):
        result += number
    return result


def work(size):
    return total(size)


if __name__ == "__main__":
    total(100)  # <- here
    with multiprocessing.Pool(1) as pool:
        print(pool.map(work, [100]))
