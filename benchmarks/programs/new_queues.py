"""For each line of input, makes many queues, passes an item through each, and prints the CPU seconds for one."""

import queue
import sys
import time

QUEUES = 500

for _ in sys.stdin:
    began = time.process_time()
    for _ in range(QUEUES):
        items = queue.Queue()
        items.put(0)
        items.get()
    print("seconds", (time.process_time() - began) / QUEUES, flush=True)
