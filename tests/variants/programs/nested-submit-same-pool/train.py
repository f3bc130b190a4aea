import time
from concurrent import futures

POOL = futures.ThreadPoolExecutor(max_workers=2)


def read_part(shard, part):
    return shard * 10 + part


def read_shard(shard):
    time.sleep(0.3)
    parts = [POOL.submit(read_part, shard, part) for part in range(3)]
    return [part.result() for part in parts]


def main():
    for done in futures.as_completed([POOL.submit(read_shard, shard) for shard in range(4)]):
        print(done.result(), flush=True)


if __name__ == "__main__":
    main()
