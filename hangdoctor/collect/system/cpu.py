"""How many cores a process may use, and how much of one its threads get."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Scheduling(NamedTuple):
    """A thread's totals since it started, and whether it is on a core or queued for one now."""

    cpu_s: float
    queued_s: float
    running: bool


def usable_cores(pid: int, proc: Path = Path("/proc"), cgroups: Path = Path("/sys/fs/cgroup")) -> float | None:
    """Return the smallest of a process's affinity and the CPU quotas of its cgroups."""
    if sys.platform != "linux":
        return os.cpu_count()
    try:
        return min([len(os.sched_getaffinity(pid)), *_quotas((proc / f"{pid}/cgroup").read_text(), cgroups)])
    except (OSError, ValueError):
        return None


def _quotas(memberships: str, cgroups: Path) -> Iterator[float]:
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        root, names = (cgroups / "cpu", "cpu.cfs_quota_us cpu.cfs_period_us") if controllers else (cgroups, "cpu.max")
        # A parent's quota binds too, and a container sees its own group as the root.
        for group in (Path(path), *Path(path).parents):
            try:
                folder = root / group.relative_to("/")
                quota, period = map(int, " ".join((folder / name).read_text() for name in names.split()).split())
            except (OSError, ValueError):
                continue
            if quota > 0 and period > 0:
                yield quota / period


def queued_seconds(pid: int) -> dict[int, float]:
    """Return how long each thread of a process has been queued for a core, by its id. Only Linux tells."""
    queued = {}
    with suppress(OSError):
        for tid in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError, IndexError), open(f"/proc/{pid}/task/{tid}/schedstat", "rb", buffering=0) as file:
                queued[int(tid)] = int(file.read(128).split()[1]) / 1e9
    return queued


def scheduling(pid: int, tid: int) -> Scheduling | None:
    """Return a thread's scheduling, or None if it has ended. Outside Linux it is the process's, and has no queue."""
    try:
        if sys.platform == "linux":
            task = Path(f"/proc/{pid}/task/{tid}")
            running = (task / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"R"
            if (task / "schedstat").exists():
                cpu, queued = (task / "schedstat").read_text().split()[:2]
                return Scheduling(int(cpu) / 1e9, int(queued) / 1e9, running)
        process = psutil.Process(pid)
        return Scheduling(sum(process.cpu_times()[:2]), 0.0, process.status() == psutil.STATUS_RUNNING)
    except (OSError, ValueError, IndexError, psutil.Error):
        return None
