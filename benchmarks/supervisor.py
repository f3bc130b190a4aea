"""The supervisor's CPU and memory beside healthy jobs, py-spy included."""

import contextlib
import time
from collections.abc import Iterator

import psutil

from benchmarks.bench import HANGDOCTOR, PROGRAMS, Bench, own_cpu_seconds, read_until
from benchmarks.table import Row, at_most

JOBS = {"2": "2 workers", "64": "64 workers", "computing": "no batches, computing", "sleeping": "no batches, polling"}
# A job without batches is sampled often at first, and then ever more rarely.
SETTLING_S, WINDOW_S = 35, 90


def rows(bench: Bench) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(bench.started(*HANGDOCTOR, "run", PROGRAMS / "healthy.py", kind)) for kind in JOBS]
        for run in runs:
            read_until(run, "ready")
        time.sleep(SETTLING_S)
        began_s = [own_cpu_seconds(run.pid) for run in runs]
        time.sleep(WINDOW_S)
        for run, name, early_s in zip(runs, JOBS.values(), began_s, strict=True):
            share = 100 * (own_cpu_seconds(run.pid) - early_s) / WINDOW_S
            job_mb = max(child.memory_info().rss for child in psutil.Process(run.pid).children()) / 1e6
            yield at_most(f"Supervisor's CPU, {name}", f"before that: {early_s:.2f} s", share, 0.3, "% of a core", 2)
            yield at_most(f"Supervisor's memory, {name}", f"the trainer: {job_mb:.0f} MB", _peak_mb(run.pid), 40, "MB")


def _peak_mb(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
