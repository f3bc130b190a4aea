"""Two threads wait for each other's lock, but one of them gives up after a while."""

import threading
import time

model_lock = threading.Lock()
stats_lock = threading.Lock()


def report():
    with stats_lock:
        time.sleep(0.5)  # stands for summing the statistics
        if model_lock.acquire(timeout=2.5):
            print("reported")
            model_lock.release()


reporter = threading.Thread(target=report, name="reporter")
with model_lock:
    reporter.start()
    time.sleep(0.5)  # stands for a training step
    with stats_lock:
        print("stepped")
reporter.join()
