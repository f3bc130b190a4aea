"""How soon a provable deadlock is reported with default options, and how long the report is."""

import subprocess
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.bench import HANGDOCTOR, PROGRAMS, PYTHON, Bench, read_until
from benchmarks.table import Row, at_most
from hangdoctor.collect.stacks import pyspy
from hangdoctor.monitor.schedule import TICK_S

KINDS, ROUNDS = ("fork", "cycle", "worker"), 3


def rows(bench: Bench) -> Iterator[Row]:
    # The onsets fall at different points between two ticks.
    delays = [_delay_s(bench, kind, 1 + TICK_S * turn / ROUNDS) for kind in KINDS for turn in range(ROUNDS)]
    yield at_most(f"Onset of a deadlock to the report, median of {len(delays)}", "", median(delays), 3, "s")
    yield at_most("The same, worst", "", max(delays), 5, "s")
    stuck = (PROGRAMS / "stuck.py", "loader", 16)
    with bench.started(PYTHON, *stuck, stderr=subprocess.DEVNULL) as job:
        read_until(job, "stuck")
        dump = bench.run(pyspy.executable(), "dump", "--subprocesses", "--pid", job.pid).output
    with bench.started(*HANGDOCTOR, "run", "--on-hang", "kill", *stuck, stderr=subprocess.PIPE) as run:
        report = run.communicate(timeout=60)[1].strip()
    assert "fork-in-thread" in report, report
    yield at_most("Lines to read for 16 stuck workers", f"py-spy: {_lines(dump)} lines", _lines(report), 30, "lines", 0)


def _delay_s(bench: Bench, kind: str, training_s: float) -> float:
    command = (*HANGDOCTOR, "run", PROGRAMS / "deadlocking.py", kind, training_s)
    with bench.started(*command, stderr=subprocess.STDOUT) as run:
        onset = float(read_until(run, "onset").split()[1])
        headline = read_until(run, "hangdoctor: ")
        assert "deadlocked" in headline, headline
        return time.monotonic() - onset


def _lines(text: str) -> int:
    return len(text.splitlines())
