import queue

import runkit


class Mapper:
    def __init__(self, fn):
        self.fn, self.todo, self.done = fn, queue.Queue(4), queue.Queue(4)
        for i in range(2):
            runkit.background(self.loop, name=f"map-{i}")

    def loop(self):
        while True:
            self.done.put(self.fn(self.todo.get()))

    def __call__(self, items):
        for item in items:
            self.todo.put(item)
        return [self.done.get() for _ in items]


runkit.get_logger()
runkit.heartbeat()
embed = Mapper(abs)
for epoch in range(6):
    embed(range(2**epoch))
    runkit.fit(epoch)
