import threading
from concurrent.futures import ThreadPoolExecutor

import runkit


class Evals:
    def __init__(self):
        self.pool, self.book, self.scores = ThreadPoolExecutor(1), threading.Lock(), []

    def record(self, future):
        with self.book:
            self.scores.append(future.result())

    def track(self, future):
        with self.book:
            future.add_done_callback(self.record)


evals = Evals()
runkit.get_logger()
future = evals.pool.submit(abs, -1)
runkit.fit(0)
evals.track(future)
