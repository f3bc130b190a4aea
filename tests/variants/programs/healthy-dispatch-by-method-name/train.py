import threading
import time


class Listener:
    def __init__(self):
        self.saved = threading.Event()

    def on_save(self):
        self.saved.set()


def save(listener):
    stage = "save"
    time.sleep(7)
    getattr(listener, f"on_{stage}")()


listener = Listener()
threading.Thread(target=save, args=(listener,)).start()
listener.saved.wait()
