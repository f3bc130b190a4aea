"""Call task_done() in a finally block, so that every get() has one."""

import queue
import threading

uploads = queue.Queue()


def upload():
    while True:
        name, size = uploads.get()
        try:
            if size == 0:
                continue
            print("uploaded", name)
        finally:
            uploads.task_done()


threading.Thread(target=upload, daemon=True).start()
for entry in [("weights.pt", 4096), ("notes.txt", 0), ("config.json", 80)]:
    uploads.put(entry)
uploads.join()
