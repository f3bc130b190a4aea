"""How long each sleeping thread has slept, from the scheduler's record of when it last ran (Linux)."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from hangdoctor.model.snapshot import Process, Snapshot

_LAST_RAN = re.compile(rb"^se\.exec_start\s*:\s*([\d.]+)", re.MULTILINE)
# In `stat`, counted from the field after the program's name.
_STATE_FIELD, _CORE_FIELD = 0, 36


def with_sleep_times(snapshot: Snapshot) -> Snapshot:
    """Return a sample with `asleep_s` on each thread for which the kernel tells it."""
    last_runs = {
        thread.tid: last_run
        for process in snapshot.processes
        for thread in process.threads
        if thread.tid and (last_run := _last_run(Path(f"/proc/{process.pid}/task/{thread.tid}")))
    }
    # On a thread of its own, since reading a core's clock means moving there.
    with ThreadPoolExecutor(1) as pool:
        clocks = pool.submit(_clocks, {core for core, _ in last_runs.values()}).result()
    slept = {tid: round(max(clocks[core] - at, 0), 1) for tid, (core, at) in last_runs.items() if core in clocks}

    def completed(process: Process) -> Process:
        return replace(process, threads=tuple(replace(t, asleep_s=slept.get(t.tid or 0)) for t in process.threads))

    return replace(snapshot, processes=tuple(map(completed, snapshot.processes)))


def _last_run(task: Path) -> tuple[int, float] | None:
    """Return the core on which a thread that is not running last ran, and when, by that core's clock."""
    with suppress(OSError, IndexError):
        at, fields = _last_ran_at(task), (task / "stat").read_bytes().rpartition(b")")[2].split()
        # It is zero for a thread that was moved to another core. If it has changed, the core may have too.
        if at and fields[_STATE_FIELD] != b"R" and at == _last_ran_at(task):
            return int(fields[_CORE_FIELD]), at
    return None


def _last_ran_at(task: Path) -> float:
    found = _LAST_RAN.search((task / "sched").read_bytes())
    return float(found[1]) / 1000 if found else 0.0


def _clocks(cores: Iterable[int]) -> dict[int, float]:
    """Return the time on each core that may be used. Each leaves out its own interrupts and stolen time."""
    clocks = {}
    if sys.platform == "linux":
        for core in cores:
            with suppress(OSError):
                os.sched_setaffinity(0, {core})
                if now := _last_ran_at(Path("/proc/thread-self")):
                    clocks[core] = now
    return clocks
