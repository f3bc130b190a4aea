"""What the probe adds inside a job: per batch, per queue, per worker, and on a very large dataset."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from statistics import median

from benchmarks.bench import PROGRAMS, PYTHON, Bench, read_until, tell
from benchmarks.table import Row, at_most

# Two starts of one program differ in speed by a percent or two, with the layout of their memory.
_STARTS = 5


def rows(bench: Bench) -> Iterator[Row]:
    bare_s, added_s = _in_turns(bench, "empty_batches.py", 200)
    yield at_most("Added to an empty batch, no workers", f"{bare_s * 1e6:.1f} µs", 100 * added_s / bare_s, 5, "%")
    bare_s, added_s = _in_turns(bench, "new_queues.py", 300)
    yield at_most("Making and using a `queue.Queue`", f"{bare_s * 1e6:.1f} µs", 1 + added_s / bare_s, 1.5, "times", 2)
    for measure, program, turns in (("process", "forks.py", 300), ("DataLoader worker", "worker_starts.py", 80)):
        bare_s, added_s = _in_turns(bench, program, turns)
        yield at_most(f"Added per forked {measure}", f"{bare_s * 1e3:.1f} ms", added_s * 1e3, 2, "ms")
    with bench.probed() as probed:
        made_s, looked_s = map(float, bench.run(PYTHON, PROGRAMS / "large_dataset.py", env=probed).output.split())
    yield at_most("Looking at a dataset of ten million objects", f"making it: {made_s:.1f} s", looked_s * 1e3, 50, "ms")


def _in_turns(bench: Bench, program: str, turns: int) -> tuple[float, float]:
    """Return the median time of a bare job's turn, and the median of what the probe adds to the turn after it."""
    pairs = [pair for _ in range(_STARTS) for pair in _pairs(bench, program, turns // _STARTS)]
    return median(bare for bare, _ in pairs), median(probed - bare for bare, probed in pairs)


def _pairs(bench: Bench, program: str, turns: int) -> list[list[float]]:
    with contextlib.ExitStack() as stack:
        # On one core, since the cores of a virtual machine differ in speed by more than the probe adds.
        command = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)), PYTHON, PROGRAMS / program)
        jobs = [
            stack.enter_context(bench.started(*command, env=environment, stdin=subprocess.PIPE))
            for environment in (bench.bare, stack.enter_context(bench.probed()))
        ]
        return [[_turn(job) for job in jobs] for _ in range(turns)]


def _turn(job: subprocess.Popen[str]) -> float:
    tell(job)
    return float(read_until(job, "seconds").split()[1])
