import ctypes
import mmap
import os
import time

deadline = time.monotonic() + 60
while not os.path.exists("waiting"):
    if time.monotonic() > deadline:
        raise SystemExit("the job did not start")
    time.sleep(0.05)
with open("ring", "r+b") as file:
    region = mmap.mmap(file.fileno(), 0)
time.sleep(7)
region[64:69] = b"frame"
ctypes.CDLL(None).sem_post(ctypes.byref(ctypes.c_char.from_buffer(region)))
