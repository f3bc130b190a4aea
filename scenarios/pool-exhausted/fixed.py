"""Run the inner tasks on a second pool."""

from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(2)
inner_pool = ThreadPoolExecutor(2)


def read_part(shard, part):
    return 10 * shard + part


def read_shard(shard):
    parts = [inner_pool.submit(read_part, shard, part) for part in range(3)]
    return [part.result() for part in parts]


print(list(pool.map(read_shard, range(500)))[-1])
