"""The CPU time of an epoch of a small CNN with two workers, bare and under `hangdoctor run`.

A machine's speed drifts by far more than the target, so the jobs that are compared share one core at the same time.
"""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from statistics import mean, stdev

from benchmarks.bench import HANGDOCTOR, PROGRAMS, PYTHON, Bench, own_cpu_seconds, read_until, tell
from benchmarks.table import Row, at_most

ROUNDS = 2


def rows(bench: Bench) -> Iterator[Row]:
    bare_s, watched_s, supervisor_s = zip(*(pair for _ in range(ROUNDS) for pair in _round(bench)), strict=True)
    added = [100 * (watched / bare - 1) for bare, watched in zip(bare_s, watched_s, strict=True)]
    row = at_most("Training a small CNN with 2 workers", f"{mean(bare_s):.1f} s CPU", mean(added), 0.5, "%")
    yield row._replace(result=f"{mean(added):+.2f}% ± {stdev(added) / len(added) ** 0.5:.2f}")
    # Sharing a core can starve the loader, which makes the supervisor sample the workers.
    yield Row("The supervisor during that epoch", "", f"{mean(supervisor_s):.2f} s CPU")


def _round(bench: Bench) -> Iterator[tuple[float, float, float]]:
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
        before_s = {run: own_cpu_seconds(run.pid) for _, run in pairs}
        for job in jobs:
            tell(job)
        used_s = {job: float(read_until(job, "seconds").split()[1]) for job in jobs}
        for bare, run in pairs:
            yield used_s[bare], used_s[run], own_cpu_seconds(run.pid) - before_s[run]
