import os
import signal
import threading
from pathlib import Path

phases = iter([])


def advance(*_):
    print("now in phase", next(phases))


signal.signal(signal.SIGUSR1, advance)
try:
    Path("pid.tmp").write_text(str(os.getpid()))
    os.replace("pid.tmp", "pid")
    threading.Event().wait()
except StopIteration:
    print("no phases left")
