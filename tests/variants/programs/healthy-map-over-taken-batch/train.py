import threading
import time

pending = []


class Request:
    def __init__(self, seconds):
        self.seconds = seconds
        self.done = threading.Event()


def take_all():
    taken = pending[:]
    pending.clear()
    return taken


def handle(request):
    time.sleep(request.seconds)
    request.done.set()


def flush():
    return list(map(handle, take_all()))


ours = Request(0)
pending += [Request(7), ours]
threading.Thread(target=flush).start()
ours.done.wait()
