"""Two threads take the same two locks in opposite orders."""

import threading
import time

model_lock = threading.Lock()
stats_lock = threading.Lock()


def report():
    with stats_lock:
        time.sleep(0.5)  # stands for summing the statistics
        with model_lock:  # <- here
            print("reported")


reporter = threading.Thread(target=report, name="reporter")
with model_lock:
    reporter.start()
    time.sleep(0.5)  # stands for a training step
    with stats_lock:  # <- here
        print("stepped")
reporter.join()
