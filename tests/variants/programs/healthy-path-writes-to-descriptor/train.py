import os
import threading
import time
from pathlib import Path


def score(output):
    time.sleep(7)
    output.write_text("0.93\n")


reading, writing = os.pipe()
threading.Thread(target=score, args=(Path(f"/dev/fd/{writing}"),)).start()
print(os.read(reading, 100))
