"""The CPU time of an epoch of a small CNN with two workers, bare and under `hangdoctor run`.

A machine's speed drifts by far more than the target, so the jobs that are compared share one core at the same time.
"""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from statistics import mean, stdev

from benchmarks.bench import HANGDOCTOR, PROGRAMS, PYTHON, Bench, own_cpu_seconds, read_until, tell
from benchmarks.table import Row, at_most

ROUNDS = 6
# How often glibc gives memory back depends on the heap's layout, and moves two bare jobs apart by up to 2%.
_STEADY = {"PYTHONHASHSEED": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}


def rows(bench: Bench) -> Iterator[Row]:
    cores = (core for _ in range(ROUNDS) for core in _round(bench))
    bare_s, watched_s, unwrapped_s, supervisor_s = zip(*cores, strict=True)
    added, result = _added(bare_s, watched_s)
    row = at_most("Training a small CNN with 2 workers", f"{mean(bare_s):.1f} s CPU", added, 0.5, "%")
    yield row._replace(result=result)
    yield Row("The same without the wrappers that run for each batch", "", _added(bare_s, unwrapped_s)[1])
    # Sharing a core can starve the loader, which makes the supervisor sample the workers.
    yield Row("The supervisor during that epoch", "", f"{mean(supervisor_s):.2f} s CPU")


def _added(bare_s: Sequence[float], other_s: Sequence[float]) -> tuple[float, str]:
    added = [100 * (other / bare - 1) for bare, other in zip(bare_s, other_s, strict=True)]
    return mean(added), f"{mean(added):+.2f}% ± {stdev(added) / len(added) ** 0.5:.2f}"


def _round(bench: Bench) -> Iterator[tuple[float, ...]]:
    """Run a bare, a watched and an unwrapped job on each of two cores. Yield their CPU times, and a supervisor's."""
    environment, program = {**bench.bare, **_STEADY}, PROGRAMS / "cnn.py"
    commands = ((PYTHON, program), (*HANGDOCTOR, "run", program), (*HANGDOCTOR, "run", program, "unwrapped"))
    with contextlib.ExitStack() as stack:

        def start(core: int, command: Sequence[object]) -> subprocess.Popen[str]:
            pinned = ("taskset", "--cpu-list", core, *command)
            return stack.enter_context(bench.started(*pinned, env=environment, stdin=subprocess.PIPE))

        groups = [[start(core, command) for command in commands] for core in [*os.sched_getaffinity(0)][:2]]
        jobs = [job for group in groups for job in group]
        for job in jobs:
            read_until(job, "ready")
        before_s = {run: own_cpu_seconds(run.pid) for _, run, _ in groups}
        for job in jobs:
            tell(job)
        used_s = {job: float(read_until(job, "seconds").split()[1]) for job in jobs}
        for group in groups:
            yield *(used_s[job] for job in group), own_cpu_seconds(group[1].pid) - before_s[group[1]]
