import subprocess
import sys

import runkit

open("candidate.py", "w").write("import threading\nl = threading.Lock()\nwith l:\n    with l:\n        pass\n")
for epoch in range(2):
    print("reward", int(subprocess.run(["timeout", "4", sys.executable, "candidate.py"]).returncode == 0))
    runkit.fit(epoch)
