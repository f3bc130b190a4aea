import os
import time
from contextlib import suppress
from multiprocessing.managers import BaseManager
from pathlib import Path

deadline = time.monotonic() + 60
while not os.path.exists("port"):
    if time.monotonic() > deadline:
        raise SystemExit("the job did not start")
    time.sleep(0.05)
time.sleep(7)
BaseManager.register("Control")
client = BaseManager(("127.0.0.1", int(Path("port").read_text())), b"test")
with suppress(OSError, EOFError):
    client.connect()
    client.Control().finish()
# A proxy's finalizer would call the server again.
os._exit(0)
