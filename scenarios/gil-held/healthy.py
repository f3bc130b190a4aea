"""A native call keeps the GIL from the training loop for a while, and returns."""

import ctypes
import threading
import time

# Unlike CDLL, PyDLL keeps the GIL during a call.
checker = threading.Timer(0.2, ctypes.PyDLL(None).sleep, args=(2,))
checker.start()
for step in range(10):
    time.sleep(0.1)
    print("step", step)
checker.join()
