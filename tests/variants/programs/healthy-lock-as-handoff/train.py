import hashlib
import threading
import time

import runkit


def index(done):
    end = time.time() + 7
    while time.time() < end:
        hashlib.sha256(bytes(1 << 20)).digest()
        time.sleep(0.01)
    done.release()


done = threading.Lock()
done.acquire()
runkit.background(index, done)
done.acquire()
runkit.fit(0)
