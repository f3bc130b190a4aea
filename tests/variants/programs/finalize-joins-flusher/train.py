import queue
import weakref

import runkit


def flush(events):
    while (event := events.get()) is not None:
        print(event)


def shut_down(thread):
    thread.join()


class Tracker:
    def __init__(self):
        self.events = queue.SimpleQueue()
        weakref.finalize(self, shut_down, runkit.background(flush, self.events, name="flusher"))


runkit.get_logger()
runkit.handle_preemption()
tracker = Tracker()
for epoch in range(3):
    tracker.events.put(runkit.fit(epoch))
