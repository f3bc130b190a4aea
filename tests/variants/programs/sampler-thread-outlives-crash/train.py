import os
import threading

import runkit


class Monitor(threading.Thread):
    def __init__(self):
        super().__init__(name="sysmon")
        self.halt, self.samples = threading.Event(), []

    def run(self):
        while not self.halt.wait(0.5):
            self.samples.append(os.getloadavg())


monitor = Monitor()
monitor.start()
schedule = [0.1, 0.01]
for epoch in range(3):
    print(schedule[epoch], runkit.fit(epoch))
monitor.halt.set()
