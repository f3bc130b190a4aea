import threading
import time

import runkit

changed, items = threading.Condition(), []


def produce():
    time.sleep(8)
    with changed:
        items.append(1)
        changed.notify()


runkit.background(lambda: {}["gpu"], name="gpu-monitor").join()
runkit.background(produce)
with changed:
    changed.wait_for(lambda: items)
runkit.fit(0)
