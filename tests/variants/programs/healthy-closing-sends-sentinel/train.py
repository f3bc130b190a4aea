import threading
import time
from contextlib import closing


class Stream:
    def __init__(self):
        self.rows = []
        self.complete = threading.Event()

    def close(self):
        self.complete.set()


def download(stream):
    with closing(stream):
        time.sleep(7)
        stream.rows.append("row")


stream = Stream()
threading.Thread(target=download, args=(stream,)).start()
stream.complete.wait()
print(stream.rows)
