"""For each line of input, runs an epoch of batches that hold one number, and prints the CPU seconds of one."""

import sys
import time

from torch.utils.data import DataLoader

BATCHES = 2000

loader = DataLoader(range(BATCHES))
for _ in sys.stdin:
    began = time.process_time()
    for _ in loader:
        pass
    print("seconds", (time.process_time() - began) / BATCHES, flush=True)
