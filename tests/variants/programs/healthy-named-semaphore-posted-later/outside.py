import ctypes
import os
import time
from pathlib import Path

libc = ctypes.CDLL(None)
libc.sem_open.restype = ctypes.c_void_p
deadline = time.monotonic() + 60
while not os.path.exists("name"):
    if time.monotonic() > deadline:
        raise SystemExit("the job did not start")
    time.sleep(0.05)
name = Path("name").read_bytes()
time.sleep(7)
if semaphore := libc.sem_open(name, 0):
    libc.sem_post(ctypes.c_void_p(semaphore))
    libc.sem_unlink(name)
