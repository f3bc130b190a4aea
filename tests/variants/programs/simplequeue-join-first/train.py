import multiprocessing as mp

import runkit


def predict(part, sink):
    sink.put([float(i) for i in range(part)])


def gather(size):
    sink = mp.SimpleQueue()
    procs = [mp.Process(target=predict, args=(size, sink)) for _ in range(2)]
    for p in procs:
        p.start()
    for p in procs:
        p.join()
    return [sink.get() for _ in procs]


with mp.Pool(1) as earlier:
    earlier.map(abs, range(3))
for epoch, size in enumerate((10, 100, 50000)):
    runkit.fit(epoch)
    gather(size)
