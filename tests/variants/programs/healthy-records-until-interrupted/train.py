import os
import signal
import threading
import time
from pathlib import Path

samples = []


def record():
    while True:
        samples.append(os.getloadavg())
        time.sleep(1)


signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=record, daemon=True).start()
try:
    Path("pid.tmp").write_text(str(os.getpid()))
    os.replace("pid.tmp", "pid")
    threading.Event().wait()
except KeyboardInterrupt:
    print(len(samples), "samples")
