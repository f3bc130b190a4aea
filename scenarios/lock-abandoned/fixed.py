"""Hold the lock in a with block, which releases it on every way out."""

import threading

best_lock = threading.Lock()
best = {"loss": 0.5}


def record(loss):
    with best_lock:
        if loss >= best["loss"]:
            return
        best["loss"] = loss


recorder = threading.Thread(target=record, args=(0.7,), name="recorder")
recorder.start()
recorder.join()
with best_lock:
    print("best loss", best["loss"])
