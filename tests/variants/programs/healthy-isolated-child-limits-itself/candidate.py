import os
import sys
import threading

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

import limits

limits.apply(seconds=7)
lock = threading.Lock()
lock.acquire()
lock.acquire()
