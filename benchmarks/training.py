"""The CPU time of an epoch of a small CNN with two workers, bare and under `hangdoctor run`.

A machine's speed drifts by far more than the target, so the jobs that are compared share one core at the same time.
"""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from statistics import mean, stdev

from benchmarks.bench import HANGDOCTOR, PROGRAMS, PYTHON, Bench, own_cpu_seconds, read_until, tell
from benchmarks.table import Row, at_most

ROUNDS = 3


def rows(bench: Bench) -> Iterator[Row]:
    pairs = [pair for _ in range(ROUNDS) for pair in _round(bench)]
    added = [100 * (watched_s / bare_s - 1) for bare_s, watched_s in pairs]
    baseline = f"{mean(bare_s for bare_s, _ in pairs):.1f} s CPU"
    row = at_most("Training a small CNN with 2 workers", baseline, mean(added), 0.5, "%")
    yield row._replace(result=f"{mean(added):+.2f}% ± {stdev(added) / len(added) ** 0.5:.2f}")


def _round(bench: Bench) -> Iterator[tuple[float, float]]:
    """Run one pair on each of two cores."""
    environment = {**bench.bare, "PYTHONHASHSEED": "0"}
    with contextlib.ExitStack() as stack:

        def start(core: int, *runner: str) -> subprocess.Popen[str]:
            command = ("taskset", "--cpu-list", core, *runner, PROGRAMS / "cnn.py")
            return stack.enter_context(bench.started(*command, env=environment, stdin=subprocess.PIPE))

        pairs = [(start(core, PYTHON), start(core, *HANGDOCTOR, "run")) for core in [*os.sched_getaffinity(0)][:2]]
        jobs = [job for pair in pairs for job in pair]
        for job in jobs:
            read_until(job, "ready")
        began, before_s = time.monotonic(), {run: own_cpu_seconds(run.pid) for _, run in pairs}
        for job in jobs:
            tell(job)
        used_s = {job: float(read_until(job, "seconds").split()[1]) for job in jobs}
        for bare, run in pairs:
            # The supervisor's cost goes by the clock, and alone on its core the epoch would have been shorter.
            share = (own_cpu_seconds(run.pid) - before_s[run]) / (time.monotonic() - began)
            yield used_s[bare], used_s[run] * (1 + share)
