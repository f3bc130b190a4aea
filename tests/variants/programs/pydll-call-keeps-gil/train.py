import ctypes
import os
import time

import runkit

driver = ctypes.PyDLL(None)
frames, trigger = os.pipe()


def capture():
    time.sleep(0.6)
    buffer = ctypes.create_string_buffer(64)
    driver.read(frames, buffer, 64)


runkit.heartbeat()
runkit.background(capture, name="camera")
for epoch in range(40):
    runkit.fit(epoch)
os.write(trigger, b"1")
