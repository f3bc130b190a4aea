import queue
import threading

import runkit


class Saver:
    def __init__(self):
        self.requests, self.saved = queue.Queue(), threading.Condition()
        runkit.background(self.loop, name="saver")

    def loop(self):
        while True:
            open(self.requests.get(), "w").close()
            with self.saved:
                self.saved.notify_all()

    def flush(self):
        with self.saved:
            self.saved.wait()


saver = Saver()
runkit.status_server()
saver.requests.put("init.pt")
runkit.fit(0, 20)
saver.flush()
