import multiprocessing as mp


def associate(pick):
    return pick % 3


picks = list(range(12))
with mp.get_context("spawn").Pool(1) as pool:
    print(pool.map(associate, picks))
