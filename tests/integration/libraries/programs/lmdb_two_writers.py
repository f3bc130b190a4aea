import multiprocessing

import lmdb


def store(key):
    with lmdb.open("cache") as env, env.begin(write=True) as own:  # <- here
        own.put(key, b"1")


if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        env = lmdb.open("cache")
        txn = env.begin(write=True)
        txn.put(b"parent", b"1")
        pool.map(store, [b"child"])
