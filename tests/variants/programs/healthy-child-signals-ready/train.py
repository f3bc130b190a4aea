import os
import queue
import signal
import subprocess

import runkit

staged = queue.SimpleQueue()
signal.signal(signal.SIGUSR1, lambda *_: staged.put(1))
for epoch in range(2):
    copy = subprocess.Popen(f"sleep 4; kill -USR1 {os.getpid()}", shell=True)
    staged.get()
    copy.wait()
    runkit.fit(epoch)
