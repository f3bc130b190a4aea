import signal
import subprocess

tool = subprocess.Popen(["cat"], stdin=subprocess.PIPE, preexec_fn=lambda: signal.alarm(7))
print("tool ended with", tool.wait())
