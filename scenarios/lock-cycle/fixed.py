"""Take the locks in the same order everywhere."""

import threading
import time

model_lock = threading.Lock()
stats_lock = threading.Lock()


def report():
    with model_lock, stats_lock:
        time.sleep(0.5)  # stands for summing the statistics
        print("reported")


reporter = threading.Thread(target=report, name="reporter")
with model_lock:
    reporter.start()
    time.sleep(0.5)  # stands for a training step
    with stats_lock:
        print("stepped")
reporter.join()
