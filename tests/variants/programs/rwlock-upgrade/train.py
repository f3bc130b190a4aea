import contextlib
import threading

import runkit


class RW:
    def __init__(self):
        self.changed, self.readers = threading.Condition(), 0

    @contextlib.contextmanager
    def reading(self):
        with self.changed:
            self.readers += 1
        yield
        with self.changed:
            self.readers -= 1
            self.changed.notify_all()

    @contextlib.contextmanager
    def writing(self):
        with self.changed:
            self.changed.wait_for(lambda: not self.readers)
            yield


rw, cache = RW(), {0: 1, 1: 1, 2: 1}
runkit.heartbeat()
for epoch in range(5):
    with rw.reading():
        if epoch not in cache:
            with rw.writing():
                cache[epoch] = 1
    runkit.fit(epoch)
