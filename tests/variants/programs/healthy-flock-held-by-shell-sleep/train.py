import fcntl
import subprocess

import runkit

tool = subprocess.Popen(["flock", "cache.lock", "sh", "-c", "echo held; sleep 8"], stdout=subprocess.PIPE)
tool.stdout.readline()
with open("cache.lock") as f:
    fcntl.flock(f, fcntl.LOCK_EX)
    runkit.fit(0)
tool.wait()
