import threading
import time

import runkit

a, b = threading.Lock(), threading.Lock()


def save(**patience):
    with a:
        time.sleep(0.2)
        if b.acquire(**patience):
            b.release()


for epoch in range(2):
    t = threading.Thread(target=save, kwargs={"timeout": 4})
    with b:
        t.start()
        time.sleep(0.1)
        with a:
            runkit.fit(epoch)
    t.join()
