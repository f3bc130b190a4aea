import os
import pickle
import threading
import time

import runkit


class Embeddings:
    def __init__(self):
        self.busy, self.rows = threading.Lock(), {}

    def compact(self):
        with self.busy:
            time.sleep(1.5)

    def state_dict(self):
        with self.busy:
            return dict(self.rows)


def snapshot(table, path):
    child = os.fork()
    if child == 0:
        with open(path, "wb") as out:
            pickle.dump(table.state_dict(), out)
        os._exit(0)
    os.waitpid(child, 0)


table = Embeddings()
runkit.heartbeat()
for epoch in range(5):
    if epoch == 3:
        runkit.background(table.compact, name="compactor")
    runkit.fit(epoch)
    snapshot(table, "table.pkl")
