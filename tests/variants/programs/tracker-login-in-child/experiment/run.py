import os
import sys


def tracker_mode():
    if "TRACKER_MODE" in os.environ:
        return os.environ["TRACKER_MODE"]
    print("(1) online (2) offline: ", end="", flush=True)
    return sys.stdin.readline().strip()


print(sys.argv[1], tracker_mode())
