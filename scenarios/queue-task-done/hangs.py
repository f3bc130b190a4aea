"""The uploader skips an empty file without calling task_done(), so join() counts it for ever."""

import queue
import threading

uploads = queue.Queue()


def upload():
    while True:
        name, size = uploads.get()  # <- here
        if size == 0:
            continue
        print("uploaded", name)
        uploads.task_done()


threading.Thread(target=upload, daemon=True).start()
for entry in [("weights.pt", 4096), ("notes.txt", 0), ("config.json", 80)]:
    uploads.put(entry)
uploads.join()  # <- here
