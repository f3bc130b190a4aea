import os
import threading
import time

import runkit

weights_lock = threading.Lock()


def confirm(question):
    return input(f"{question} [y/N] ") == "y"


def save(path):
    with weights_lock:
        if not os.path.exists(path) or confirm("replace " + path):
            open(path, "w").close()


runkit.status_server()
for epoch in range(8):
    with weights_lock:
        runkit.fit(epoch)
    if epoch % 3 == 0:
        runkit.background(save, "best.pt", name="saver")
        time.sleep(0.3)
