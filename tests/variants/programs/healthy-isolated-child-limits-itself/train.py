import subprocess
import sys

result = subprocess.run([sys.executable, "-I", "candidate.py"], env={}, check=False)
print("candidate ended with", result.returncode)
