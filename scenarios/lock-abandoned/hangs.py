"""A thread returns early between acquire() and release(), and the lock stays taken."""

import threading

best_lock = threading.Lock()
best = {"loss": 0.5}


def record(loss):
    best_lock.acquire()  # <- here
    if loss >= best["loss"]:
        return
    best["loss"] = loss
    best_lock.release()


recorder = threading.Thread(target=record, args=(0.7,), name="recorder")
recorder.start()
recorder.join()
with best_lock:  # <- here
    print("best loss", best["loss"])
