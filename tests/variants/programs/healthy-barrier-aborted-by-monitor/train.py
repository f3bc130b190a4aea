import multiprocessing as mp
import threading

import runkit


def client(i, meet):
    if i:
        try:
            meet.wait()
        except threading.BrokenBarrierError:
            runkit.fit(i)


meet = mp.Barrier(3)
procs = [mp.Process(target=client, args=(i, meet)) for i in range(3)]
for p in procs:
    p.start()
threading.Timer(4, meet.abort).start()
for p in procs:
    p.join()
