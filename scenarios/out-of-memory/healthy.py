"""A trial for the largest size that fits is killed for want of memory, and the job goes on with a smaller one."""

import subprocess
import sys

for megabytes in (800, 50):
    if subprocess.run([sys.executable, "-c", f"b'x' * {megabytes}_000_000"]).returncode == 0:
        print("training with", megabytes, "MB")
        break
