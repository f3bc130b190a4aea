"""Each shard's task waits for its parts, which are queued behind it in the same pool."""

from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(2)


def read_part(shard, part):
    return 10 * shard + part


def read_shard(shard):
    parts = [pool.submit(read_part, shard, part) for part in range(3)]
    return [part.result() for part in parts]  # <- here


print(list(pool.map(read_shard, range(500)))[-1])
