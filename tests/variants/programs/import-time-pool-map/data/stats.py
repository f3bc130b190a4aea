from multiprocessing import Pool


def measure(shard):
    return shard * 2


with Pool(2) as pool:
    SIZES = pool.map(measure, range(8))
