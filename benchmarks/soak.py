"""Thirty minutes of a job that respawns its workers each epoch: the supervisor's memory, descriptors and files."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from benchmarks.bench import HANGDOCTOR, PROGRAMS, Bench, read_until
from benchmarks.table import Row

MINUTES = 30
# The bounded histories fill up in the first minutes.
SETTLED_MINUTE, WINDOW_MINUTES = 5, 5
# Name, unit, and the growth that still counts as flat.
GAUGES = (("supervisor's memory", "MB", 1), ("supervisor's descriptors", "open", 0), ("files", "kB", 200))


def rows(bench: Bench) -> Iterator[Row]:
    folder = bench.folder / "soak"
    folder.mkdir()
    samples: list[tuple[float, tuple[float, float, float]]] = []
    command = (*HANGDOCTOR, "run", PROGRAMS / "respawning.py")
    log, environment = bench.folder / "soak.log", {**bench.bare, "TMPDIR": str(folder)}
    with log.open("w") as stderr, bench.started(*command, cwd=folder, env=environment, stderr=stderr) as run:
        supervisor, began = psutil.Process(run.pid), time.monotonic()
        while (minute := (time.monotonic() - began) / 60) < MINUTES:
            read_until(run, "epoch")
            gauges = (
                supervisor.memory_info().rss / 1e6,
                supervisor.num_fds(),
                (_size(folder) + _shared(run.pid)) / 1e3,
            )
            if not samples or int(minute) > int(samples[-1][0]):
                print(f"minute {minute:.0f}: {gauges[0]:.1f} MB, {gauges[1]} open, {gauges[2]:.0f} kB", file=sys.stderr)
            samples.append((minute, gauges))
    alarms = sum(map(log.read_text().count, ("slowdown (advice)", "hangdoctor: notice")))
    yield Row("Soak: notices and `slowdown` advice", "", str(alarms), "0", alarms == 0)
    for index, (name, unit, slack) in enumerate(GAUGES):
        early, late = (
            median(gauges[index] for minute, gauges in samples if start <= minute < start + WINDOW_MINUTES)
            for start in (SETTLED_MINUTE, MINUTES - WINDOW_MINUTES)
        )
        measure = f"Soak of {len(samples)} epochs: {name}"
        yield Row(measure, f"early: {early:.4g} {unit}", f"late: {late:.4g} {unit}", "flat", late <= early + slack)


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def _shared(pid: int) -> int:
    """Return the size of the pages in use of the file without a name, where the job's processes keep their records."""
    total = 0
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            total += 512 * path.stat().st_blocks if "memfd:" in str(path.readlink()) else 0
    return total
