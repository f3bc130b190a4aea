import contextlib
import signal
import threading
import time

import runkit


@contextlib.contextmanager
def deadline(seconds):
    def expire(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    with contextlib.suppress(TimeoutError):
        yield


model, disk = threading.Lock(), threading.Lock()


def nested(a, b):
    with a:
        time.sleep(0.2)
        with b:
            pass


for epoch in range(2):
    t = runkit.background(nested, disk, model)
    with deadline(4):
        nested(model, disk)
    t.join()
    runkit.fit(epoch)
