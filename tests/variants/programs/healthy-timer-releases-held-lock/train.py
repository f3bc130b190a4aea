import threading

import runkit


class Limiter:
    def __init__(self):
        self.turn = threading.Lock()

    def __enter__(self):
        self.turn.acquire()

    def __exit__(self, *exc):
        threading.Timer(4, self.turn.release).start()


limiter = Limiter()
for epoch in range(3):
    with limiter:
        runkit.fit(epoch)
