"""Runs a script in a process that has torch imported from its start: `python preloaded.py SCRIPT`.

Advice on a slow dataset needs waits of 30% of the process's run. Importing torch takes five seconds on an idle machine
and thirty on a loaded one, while the waits stay the same, so a short script would get its advice only when idle.
"""

import os
import runpy
import sys

import torch.utils.data  # noqa: F401

if child := os.fork():
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
sys.argv = sys.argv[1:]
runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
sys.stdout.flush()
# Unloading torch slows down under load too.
os._exit(0)
