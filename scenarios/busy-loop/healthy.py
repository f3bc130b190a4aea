"""A silent loop searches for a while, and ends."""

import random
import time


def best_split(seconds):
    best = 1.0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        best = min(best, abs(random.random() - 0.5))
    return best


print("imbalance", best_split(2.5))
