import logging
import queue
import sys
import threading
import time

lines = queue.Queue()
log = logging.getLogger("backend")


class Tee:
    def write(self, text):
        lines.put(text)

    def flush(self):
        pass


def start_backend():
    time.sleep(7)
    log.warning("backend is up")


sys.stderr = Tee()
threading.Thread(target=start_backend).start()
print(lines.get())
