import multiprocessing as mp
import subprocess

import runkit

shipper = subprocess.Popen("sleep 2; cat > run.log", shell=True, stdin=subprocess.PIPE, text=True)
journal = shipper.stdin


def dump_config():
    print("x" * 400000, file=journal, flush=True)


def score(fold):
    print("scoring", fold, file=journal, flush=True)


runkit.background(dump_config, name="config-dump")
runkit.fit(0)
worker = mp.Process(target=score, args=(0,))
worker.start()
worker.join()
