import sys
from multiprocessing.pool import ThreadPool

import runkit


def check(path):
    if path.endswith(".tmp"):
        sys.exit(f"unexpected file {path}")
    return path


runkit.heartbeat()
with ThreadPool(3) as pool:
    for epoch in range(4):
        pool.map(check, ["a.jpg", "b.jpg" if epoch < 2 else "b.tmp"])
        runkit.fit(epoch)
