import multiprocessing as mp
import threading

import runkit


class ShardError(Exception):
    pass


class Shard:
    def __init__(self):
        self.lock = threading.Lock()

    def read(self, i):
        if i == 3:
            raise ShardError("bad checksum", self)
        return i


def work(tasks, results):
    shard = Shard()
    for i in iter(tasks.get, None):
        try:
            results.put(shard.read(i))
        except ShardError as error:
            results.put(error)


tasks, results = mp.Queue(), mp.Queue()
mp.Process(target=work, args=(tasks, results), daemon=True).start()
runkit.heartbeat()
for epoch in range(6):
    tasks.put(epoch)
    results.get()
    runkit.fit(epoch)
