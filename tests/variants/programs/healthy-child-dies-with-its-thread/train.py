import ctypes
import queue
import signal
import subprocess
import threading
import time

PR_SET_PDEATHSIG = 1
libc = ctypes.CDLL(None)
started = queue.Queue()


def launch():
    tool = subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, preexec_fn=lambda: libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    )
    started.put(tool)


class Session(threading.Thread):
    def run(self):
        self.steps.pop()()
        time.sleep(7)


session = Session()
session.steps = [launch]
session.start()
print("tool ended with", started.get().wait())
