"""Use communicate(), which reads while it waits."""

import subprocess
import sys

CONVERTER = "for frame in range(50_000): print('converted frame', frame)"


def convert():
    child = subprocess.Popen([sys.executable, "-c", CONVERTER], stdout=subprocess.PIPE)
    log, _ = child.communicate()
    return log.splitlines()


print(len(convert()), "frames")
