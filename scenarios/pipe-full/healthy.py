"""The child blocks on a full pipe until the parent gets round to reading it."""

import subprocess
import sys
import time

CONVERTER = "for frame in range(50_000): print('converted frame', frame)"


def convert():
    child = subprocess.Popen([sys.executable, "-c", CONVERTER], stdout=subprocess.PIPE)
    time.sleep(2.5)
    log, _ = child.communicate()
    return log.splitlines()


print(len(convert()), "frames")
