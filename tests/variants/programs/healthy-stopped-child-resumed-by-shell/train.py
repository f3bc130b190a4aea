import multiprocessing as mp
import os
import signal
import subprocess

import runkit

p = mp.Process(target=runkit.fit, args=(0, 20))
p.start()
os.kill(p.pid, signal.SIGSTOP)
cooler = subprocess.Popen(f"sleep 3.5; kill -CONT {p.pid}", shell=True)
p.join()
cooler.wait()
