"""A first snapshot and analysis of many stuck processes, and a deadlock among many threads, against `py-spy dump`."""

import subprocess
import time
from collections.abc import Iterator

import psutil

from benchmarks.bench import HANGDOCTOR, PROGRAMS, PYTHON, Bench, read_until
from benchmarks.table import Row, at_most
from hangdoctor.collect.stacks import pyspy

JOBS = (("loader", 64, "DataLoader workers"), ("plain", 64, "processes"), ("plain", 640, "processes"))
THREADS, CROWDS = 3000, ("lock", "events", "queues", "pool", "ring")
MAX_TIME_S = 20


def rows(bench: Bench) -> Iterator[Row]:
    yield from _many_processes(bench)
    yield from _many_threads(bench)


def _many_processes(bench: Bench) -> Iterator[Row]:
    each_s = {}
    for kind, count, noun in JOBS:
        output = bench.run(PYTHON, PROGRAMS / "examine.py", kind, count).output
        spy_s, spy_cpu_s, own_s, own_cpu_s = map(float, output.split())
        each_s[kind, count] = own_s / count
        baseline, result = f"py-spy: {spy_s:.2f} s ({spy_cpu_s:.2f} s CPU)", f"{own_s:.2f} s ({own_cpu_s:.2f} s CPU)"
        yield Row(f"Snapshot and analysis, {count} {noun}", baseline, result, "half of py-spy", own_s <= spy_s / 2)
    few_ms, many_ms = each_s["plain", 64] * 1e3, each_s["plain", 640] * 1e3
    row = at_most("The same per process, at 640", f"at 64: {few_ms:.1f} ms", many_ms, 1.25 * few_ms, "ms")
    yield row._replace(target="linear (within 25%)")


def _many_threads(bench: Bench) -> Iterator[Row]:
    with bench.started(PYTHON, PROGRAMS / "many_threads.py", "queues", THREADS) as job:
        read_until(job, "onset")
        baseline = f"one py-spy dump: {bench.run(pyspy.executable(), 'dump', '--pid', job.pid).wall_s:.1f} s"
    worst_s, worst = max((_named_after_s(bench, kind), kind) for kind in CROWDS)
    yield at_most(f"A deadlock among {THREADS:,} threads is named, worst of five ({worst})", baseline, worst_s, 10, "s")
    yield at_most("The same beside a thread that ticks", baseline, _named_after_s(bench, worst, "ticking"), 10, "s")
    ended_s = _ended_after_s(bench, worst, "ticking")
    yield at_most("That job is ended by --max-time", f"{MAX_TIME_S} s", ended_s, MAX_TIME_S + 10, "s")


def _named_after_s(bench: Bench, kind: str, *options: str) -> float:
    command = (*HANGDOCTOR, "run", PROGRAMS / "many_threads.py", kind, THREADS, *options)
    with bench.started(*command, stderr=subprocess.STDOUT) as run:
        onset = float(read_until(run, "onset").split()[1])
        read_until(run, "lock-cycle (proven)")
        return time.monotonic() - onset


def _ended_after_s(bench: Bench, kind: str, *options: str) -> float:
    command = (*HANGDOCTOR, "run", "--max-time", MAX_TIME_S, PROGRAMS / "many_threads.py", kind, THREADS, *options)
    began = time.monotonic()
    with bench.started(*command, stderr=subprocess.DEVNULL) as run:
        read_until(run, "onset")
        max(psutil.Process(run.pid).children(), key=psutil.Process.num_threads).wait()
        return time.monotonic() - began
