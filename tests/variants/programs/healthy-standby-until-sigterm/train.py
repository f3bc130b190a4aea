import os
import signal
import sys
import threading
from pathlib import Path

signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
try:
    Path("pid.tmp").write_text(str(os.getpid()))
    os.replace("pid.tmp", "pid")
    threading.Event().wait()
finally:
    print("state saved")
