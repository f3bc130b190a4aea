import queue
import resource

import runkit

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
open("shard.bin", "w").close()
batches, handles = queue.Queue(4), []


def read():
    for i in range(200):
        handles.append(open("shard.bin", "rb"))
        batches.put(i)


runkit.background(read, name="reader")
for _step in range(200):
    runkit.fit(batches.get(), 1)
