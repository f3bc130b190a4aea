import fcntl
from concurrent.futures import ProcessPoolExecutor, as_completed

import runkit


def table():
    out = open("results.csv", "a")
    fcntl.lockf(out, fcntl.LOCK_EX)
    return out


def run_seed(seed):
    value = runkit.fit(seed)
    with table() as out:
        print(seed, value, file=out)


with table() as header, ProcessPoolExecutor(2) as pool:
    print("seed value", file=header, flush=True)
    for done in as_completed([pool.submit(run_seed, s) for s in range(4)]):
        done.result()
