"""For each line of input, forks a process that does nothing beside four threads, and prints the CPU seconds."""

import multiprocessing
import resource
import sys
import threading


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


for _ in range(4):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for _ in sys.stdin:
    began = cpu_seconds()
    child = multiprocessing.get_context("fork").Process()
    child.start()
    child.join()
    print("seconds", cpu_seconds() - began, flush=True)
