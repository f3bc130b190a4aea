import queue
import threading
import time

pool = queue.Queue()
pool.put("connection-0")
local = threading.local()
leased = threading.Event()


class Lease:
    def __init__(self):
        self.connection = pool.get()

    def __del__(self):
        pool.put(self.connection)


class Exporter(threading.Thread):
    def run(self):
        connect()
        time.sleep(7)


def connect():
    local.lease = Lease()
    leased.set()


Exporter().start()
leased.wait()
print("got", pool.get())
