import queue
import time

import runkit


class Curriculum:
    def __init__(self):
        self.todo, self.ready, self.batches = queue.PriorityQueue(), queue.SimpleQueue(), queue.Queue(2)

    def schedule(self):
        for i in range(50):
            self.todo.put((min(i, 4), {"id": i}))
            if i < 4:
                time.sleep(0.2)
            if i > 3:
                continue

    def fetch(self):
        while True:
            time.sleep(0.25)
            self.ready.put(self.todo.get()[1])

    def pack(self):
        while True:
            self.batches.put([self.ready.get()])

    def __iter__(self):
        for stage in (self.schedule, self.fetch, self.pack):
            runkit.background(stage, name=stage.__name__)
        for _ in range(50):
            yield self.batches.get()


log = runkit.get_logger()
runkit.status_server()
for step, _batch in enumerate(Curriculum()):
    log.info("step %d", step)
