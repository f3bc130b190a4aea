import multiprocessing as mp
import signal

import runkit

stop = []
signal.signal(signal.SIGTERM, lambda *_: stop.append(1))


def render(feed):
    while True:
        feed.get()


feed = mp.Queue()
proc = mp.Process(target=render, args=(feed,))
proc.start()
for epoch in range(4):
    feed.put(runkit.fit(epoch))
proc.terminate()
proc.join()
