import os
import threading
from pathlib import Path
from signal import SIGINT, signal

import hangdoctor

with hangdoctor.watch(on_hang="kill"):
    proceed = threading.Event()
    signal(SIGINT, lambda *_: proceed.set())
    Path("pid.tmp").write_text(str(os.getpid()))
    os.replace("pid.tmp", "pid")
    proceed.wait()
    print("going on")
