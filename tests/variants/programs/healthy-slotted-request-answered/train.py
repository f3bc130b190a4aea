import queue
import threading
import time
from collections import namedtuple

Entry = namedtuple("Entry", "priority request")
inbox = queue.PriorityQueue()


class Request:
    __slots__ = ("answered",)

    def __init__(self):
        self.answered = threading.Event()


def batcher():
    time.sleep(7)
    inbox.get().request.answered.set()


request = Request()
inbox.put(Entry(0, request))
threading.Thread(target=batcher).start()
request.answered.wait()
