import ctypes
import mmap

libc = ctypes.CDLL(None)
with open("ring", "w+b") as file:
    file.truncate(4096)
    region = mmap.mmap(file.fileno(), 0)
filled = ctypes.byref(ctypes.c_char.from_buffer(region))
libc.sem_init(filled, 1, 0)
open("waiting", "w").close()
libc.sem_wait(filled)
print(region[64:69])
