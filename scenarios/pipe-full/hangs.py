"""The parent waits for a child to exit, and the child waits for the parent to read its output."""

import subprocess
import sys

CONVERTER = "for frame in range(50_000): print('converted frame', frame)"


def convert():
    child = subprocess.Popen([sys.executable, "-c", CONVERTER], stdout=subprocess.PIPE)  # <- here
    child.wait()  # <- here
    log = child.stdout.read()
    return log.splitlines()


print(len(convert()), "frames")
