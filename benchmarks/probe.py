"""What the probe adds inside a job: per batch, per worker, and on a very large dataset."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from statistics import median

from benchmarks.bench import PROGRAMS, PYTHON, Bench, read_until, tell
from benchmarks.table import Row, at_most


def rows(bench: Bench) -> Iterator[Row]:
    yield from _per_batch(bench)
    for measure, program, turns in (("process", "forks.py", 300), ("DataLoader worker", "worker_starts.py", 80)):
        bare_s, added_s = _in_turns(bench, program, turns)
        yield at_most(f"Added per forked {measure}", f"{bare_s * 1e3:.1f} ms", added_s * 1e3, 2, "ms")
    with bench.probed() as probed:
        made_s, looked_s = map(float, bench.run(PYTHON, PROGRAMS / "large_dataset.py", env=probed).output.split())
    yield at_most("Looking at a dataset of ten million objects", f"making it: {made_s:.1f} s", looked_s * 1e3, 50, "ms")


def _per_batch(bench: Bench) -> Iterator[Row]:
    real = bench.run(PYTHON, PROGRAMS / "empty_batches.py").output.split()
    added = bench.run(PYTHON, PROGRAMS / "per_batch.py", bench.folder, os.getpid()).output.split()
    bare_alone, bare_with_workers, alone, trainer, worker = (float(seconds) * 1e6 for seconds in real + added)
    yield at_most("Added per batch, no workers", f"{bare_alone:.0f} µs", alone, 1, "µs", 2)
    yield at_most("Added per batch with workers, in the trainer", f"{bare_with_workers:.0f} µs", trainer, 1, "µs", 2)
    yield at_most("Added per batch with workers, in the worker", f"{bare_with_workers:.0f} µs", worker, 1, "µs", 2)


def _in_turns(bench: Bench, program: str, turns: int) -> tuple[float, float]:
    """Return the median time of a bare job's turn, and the median of what the probe adds to the turn after it."""
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(bench.started(PYTHON, PROGRAMS / program, env=environment, stdin=subprocess.PIPE))
            for environment in (bench.bare, stack.enter_context(bench.probed()))
        ]
        pairs = [[_turn(job) for job in jobs] for _ in range(turns)]
    return median(bare for bare, _ in pairs), median(probed - bare for bare, probed in pairs)


def _turn(job: subprocess.Popen[str]) -> float:
    tell(job)
    return float(read_until(job, "seconds").split()[1])
