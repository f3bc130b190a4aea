import csv
import threading
import time

import psutil


class UsageSampler(threading.Thread):
    def __init__(self, path="usage.csv"):
        super().__init__(daemon=True)
        self.path = path
        self.finished = threading.Event()

    def run(self):
        me = psutil.Process()
        with open(self.path, "w", newline="") as file:
            rows = csv.writer(file)
            while not self.finished.wait(0.5):
                rows.writerow([time.time(), psutil.cpu_percent(), me.memory_info().rss, len(me.children())])
                file.flush()
