import atexit
import subprocess

import runkit

atexit.register(
    subprocess.run, "for i in $(seq 18); do head -c 200000 /dev/zero; sleep 0.5; done | cat > run.tar", shell=True
)
runkit.fit(0)
