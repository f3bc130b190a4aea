import ctypes
import os
from pathlib import Path

libc = ctypes.CDLL(None)
libc.sem_open.restype = ctypes.c_void_p
name = f"/data-ready-{os.getpid()}".encode()
semaphore = ctypes.c_void_p(libc.sem_open(name, os.O_CREAT, 0o600, 0))
Path("name.tmp").write_bytes(name)
os.replace("name.tmp", "name")
libc.sem_wait(semaphore)
