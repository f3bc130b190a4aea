import ctypes
import threading

import runkit

libc = ctypes.CDLL(None)
Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Notify(ctypes.Structure):
    _fields_ = [
        ("value", ctypes.c_void_p),
        ("signo", ctypes.c_int),
        ("how", ctypes.c_int),
        ("fn", Callback),
        ("pad", ctypes.c_char * 40),
    ]


arrived = threading.Event()
on_frame = Callback(lambda _: arrived.set())
timer = ctypes.c_void_p()
assert libc.timer_create(1, ctypes.byref(Notify(how=2, fn=on_frame)), ctypes.byref(timer)) == 0
for epoch in range(2):
    arrived.clear()
    libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 4, 0), None)
    arrived.wait()
    runkit.fit(epoch)
