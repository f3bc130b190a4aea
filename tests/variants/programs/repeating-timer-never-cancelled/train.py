import threading

import runkit


class Autosave:
    def arm(self):
        self.timer = threading.Timer(2, self.fire)
        self.timer.start()

    def fire(self):
        self.last = True
        self.arm()


Autosave().arm()
for epoch in range(3):
    runkit.fit(epoch)
print("done")
