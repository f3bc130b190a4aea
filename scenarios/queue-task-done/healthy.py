"""join() waits on an empty queue while the last upload is still under way."""

import queue
import threading
import time

uploads = queue.Queue()


def upload():
    while True:
        name, size = uploads.get()
        time.sleep(2.5 if size > 1000 else 0)
        print("uploaded", name)
        uploads.task_done()


threading.Thread(target=upload, daemon=True).start()
for entry in [("config.json", 80), ("weights.pt", 4096)]:
    uploads.put(entry)
uploads.join()
