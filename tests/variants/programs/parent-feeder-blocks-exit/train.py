import multiprocessing as mp

import runkit


def view(source):
    for _ in range(3):
        source.get()


previews = mp.Queue()
viewer = mp.Process(target=view, args=(previews,))
viewer.start()
for epoch in range(8):
    runkit.fit(epoch)
    previews.put(bytes(100000))
viewer.join()
