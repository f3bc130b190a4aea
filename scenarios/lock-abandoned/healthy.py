"""The thread that took the lock has ended, but it left the release to a timer."""

import threading

best_lock = threading.Lock()
best = {"loss": 0.5}


def record(loss):
    best_lock.acquire()
    best["loss"] = min(loss, best["loss"])
    threading.Timer(2.5, best_lock.release).start()


recorder = threading.Thread(target=record, args=(0.7,), name="recorder")
recorder.start()
recorder.join()
with best_lock:
    print("best loss", best["loss"])
