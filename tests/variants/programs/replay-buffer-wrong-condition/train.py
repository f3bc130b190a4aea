import threading
import time
from collections import deque

import runkit


class Replay:
    def __init__(self, capacity):
        self.items, self.capacity = deque(), capacity
        guard = threading.Lock()
        self.has_room, self.has_data = threading.Condition(guard), threading.Condition(guard)

    def add(self, item):
        with self.has_room:
            while len(self.items) >= self.capacity:
                self.has_room.wait()
            self.items.append(item)
            self.has_data.notify()

    def take(self):
        with self.has_data:
            while not self.items:
                self.has_data.wait()
            self.has_data.notify()
            return self.items.popleft()


def act(buffer):
    for step in range(1000):
        buffer.add(step)


runkit.heartbeat()
replay = Replay(4)
runkit.background(act, replay, name="actor")
time.sleep(0.5)
for epoch in range(100):
    replay.take()
    runkit.fit(epoch)
