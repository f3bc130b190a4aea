"""Both threads wait while more tasks are queued, but for a slow pool of another kind."""

import time
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(2)
disk = ThreadPoolExecutor(1)


def read_part(shard, part):
    time.sleep(2.5 if (shard, part) == (0, 0) else 0)
    return 10 * shard + part


def read_shard(shard):
    parts = [disk.submit(read_part, shard, part) for part in range(3)]
    return [part.result() for part in parts]


print(list(pool.map(read_shard, range(500)))[-1])
