import signal
import threading
import time

import runkit


def watchdog():
    time.sleep(4)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


signal.signal(signal.SIGINT, signal.default_int_handler)
lock = threading.Lock()
for epoch in range(2):
    runkit.background(watchdog)
    try:
        with lock, lock:
            pass
    except KeyboardInterrupt:
        runkit.fit(epoch)
