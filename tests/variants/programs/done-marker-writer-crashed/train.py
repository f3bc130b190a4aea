import multiprocessing as mp
import os
import time

import runkit


def prepare(config, marker):
    size = config["vocab"]
    open(marker, "w").write(str(size))


def wait_for(marker):
    while not os.path.exists(marker):
        time.sleep(0.5)


runkit.status_server()
mp.Process(target=prepare, args=({"vocab_size": 8}, "READY")).start()
wait_for("READY")
runkit.fit(0)
