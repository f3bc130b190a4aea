"""A child asks a question, and its parent answers after a while."""

import subprocess
import sys
import time

if sys.argv[1:] == ["ask"]:
    print("training", input("Name of this run: "))
else:
    child = subprocess.Popen([sys.executable, __file__, "ask"], stdin=subprocess.PIPE, text=True)
    time.sleep(2.5)
    child.communicate("baseline\n")
