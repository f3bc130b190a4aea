import json
import queue
import threading
import time


class Upload:
    def __init__(self):
        self.chunks = queue.Queue()

    def write(self, text):
        self.chunks.put(text)


def evaluate(out):
    time.sleep(7)
    json.dump({"accuracy": 0.9}, out)


upload = Upload()
threading.Thread(target=evaluate, args=(upload,)).start()
body = ""
while not body.endswith("}"):
    body += upload.chunks.get()
print(body)
