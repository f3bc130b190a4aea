import functools
import queue
import time

import runkit


def retry(pause):
    def decorate(fn):
        @functools.wraps(fn)
        def wrapper(*args):
            while True:
                try:
                    return fn(*args)
                except OSError:
                    time.sleep(pause)

        return wrapper

    return decorate


@retry(0.3)
def load_shard(i):
    return open(f"shard{i}.txt").read()


for i in range(3):
    open(f"shard{i}.txt", "w").close()
shards = queue.Queue(2)
runkit.background(lambda: [shards.put(load_shard(i)) for i in range(5)], name="prefetch")
for epoch in range(5):
    shards.get()
    runkit.fit(epoch)
