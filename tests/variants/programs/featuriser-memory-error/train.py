import multiprocessing as mp
import resource

import runkit


def featurise(out):
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    for side in (10, 100, 100000):
        out.put(len(bytearray(side * side)))


features = mp.Queue()
mp.Process(target=featurise, args=(features,)).start()
runkit.heartbeat()
for epoch in range(3):
    features.get()
    runkit.fit(epoch)
