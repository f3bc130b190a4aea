import os
import time


def ready():
    return os.path.exists("shards/complete")


while True:
    if ready():
        break
    time.sleep(0.2)
