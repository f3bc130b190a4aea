import ctypes
import mmap
import os
import time

libc = ctypes.CDLL(None)
with open("lock.db", "w+b") as file:
    file.truncate(4096)
    region = mmap.mmap(file.fileno(), 0)
mutex = ctypes.byref(ctypes.c_char.from_buffer(region))
attributes = ctypes.create_string_buffer(64)
libc.pthread_mutexattr_init(attributes)
libc.pthread_mutexattr_setpshared(attributes, 1)
libc.pthread_mutex_init(mutex, attributes)
libc.pthread_mutex_lock(mutex)
open("locked", "w").close()
deadline = time.monotonic() + 60
while not os.path.exists("waiting"):
    if time.monotonic() > deadline:
        raise SystemExit("the job did not start")
    time.sleep(0.05)
time.sleep(7)
libc.pthread_mutex_unlock(mutex)
