import signal
import subprocess
import threading

import runkit

ended = threading.Event()
signal.signal(signal.SIGCHLD, lambda *_: ended.set())
for epoch in range(2):
    ended.clear()
    child = subprocess.Popen(["sleep", "4"])
    ended.wait()
    child.wait()
    runkit.fit(epoch)
