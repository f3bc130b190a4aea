import threading
import time


class Buffer:
    def __init__(self):
        mutex = threading.Lock()
        self.has_room = threading.Condition(mutex)
        self.has_items = threading.Condition(mutex)
        self.items = []

    def fill(self):
        with self.has_room:
            filling.set()
            time.sleep(7)
            self.items.append(1)

    def drain(self):
        with self.has_items:
            return self.items[:]


filling = threading.Event()
buffer = Buffer()
threading.Thread(target=buffer.fill).start()
filling.wait()
print(buffer.drain())
