import threading
from concurrent.futures import ThreadPoolExecutor

import runkit


class Uploader:
    def __init__(self, limit):
        self.slots, self.pool = threading.BoundedSemaphore(limit), ThreadPoolExecutor(2)

    def _send(self, score):
        if score < 0.5:
            return
        self.slots.release()

    def __call__(self, score):
        self.slots.acquire()
        self.pool.submit(self._send, score)


runkit.get_logger()
upload = Uploader(3)
for epoch in range(20):
    runkit.fit(epoch)
    upload(epoch % 2)
