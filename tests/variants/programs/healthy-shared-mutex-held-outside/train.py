import ctypes
import mmap
import os
import time

libc = ctypes.CDLL(None)
while not os.path.exists("locked"):
    time.sleep(0.05)
with open("lock.db", "r+b") as file:
    region = mmap.mmap(file.fileno(), 0)
mutex = ctypes.byref(ctypes.c_char.from_buffer(region))
open("waiting", "w").close()
libc.pthread_mutex_lock(mutex)
libc.pthread_mutex_unlock(mutex)
