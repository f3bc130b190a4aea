import os
import signal
import time
from contextlib import suppress
from pathlib import Path

deadline = time.monotonic() + 60
while not os.path.exists("pid"):
    if time.monotonic() > deadline:
        raise SystemExit("the job did not start")
    time.sleep(0.05)
job = os.pidfd_open(int(Path("pid").read_text()))
time.sleep(7)
with suppress(ProcessLookupError):
    signal.pidfd_send_signal(job, signal.SIGINT)
