"""Follows a job's memory from outside, since a process that the kernel kills leaves no word of why."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from hangdoctor.model.resources import Growth, Resources, SharedMemory

_EVERY_S = 1.0
# A sample costs about 20 us a process, so a large job is sampled less often.
_PER_PROCESS_S = 0.1
_ENDED_KEPT = 64
# cgroup v1 writes a number near 2**63 for "no limit".
_UNLIMITED = 1 << 60


class ResourceMeter:
    """Samples resident memory, /dev/shm and the OOM counter of the cgroup that the job inherits from this process."""

    def __init__(self, cgroup: Path | None = None) -> None:
        self._cgroup = cgroup or own_memory_cgroup()
        self._kills = self._count_kills()
        self._killed_at: deque[float] = deque(maxlen=16)
        self._fullest: SharedMemory | None = None
        self._first: dict[int, tuple[float, int]] = {}
        self._growth: dict[int, Growth] = {}
        self._due = 0.0

    def sample(self, pids: Callable[[], Iterable[int]]) -> None:
        """Take a sample if one is due."""
        now = time.monotonic()
        if now < self._due:
            return
        self._note_kills()
        self._note_shared_memory()
        live = {pid: size for pid in pids() if (size := _resident(pid))}
        self._due = now + max(_EVERY_S, _PER_PROCESS_S * len(live))
        self._first = {pid: self._first.get(pid, (now, size)) for pid, size in live.items()}
        ended = [(pid, growth) for pid, growth in self._growth.items() if pid not in live]
        self._growth = dict(ended[-_ENDED_KEPT:]) | {
            pid: Growth(first, live[pid], round(now - since, 1)) for pid, (since, first) in self._first.items()
        }

    def resident(self, pid: int) -> int:
        """Return a process's memory at the latest sample, or 0."""
        growth = self._growth.get(pid)
        return growth.last if growth else 0

    def resources(self) -> Resources:
        """Return what has been measured, with the OOM counter as it stands now."""
        self._note_kills()
        return Resources(self._fullest, self._limit(), tuple(self._killed_at), self._growth)

    def _note_kills(self) -> None:
        before, self._kills = self._kills, self._count_kills()
        if before is not None and self._kills is not None:
            self._killed_at.extend([time.time()] * min(self._kills - before, 16))

    def _note_shared_memory(self) -> None:
        if sys.platform != "linux":
            return
        with contextlib.suppress(OSError):
            mount = os.statvfs("/dev/shm")
            used = (mount.f_blocks - mount.f_bfree) * mount.f_frsize
            if mount.f_blocks and (self._fullest is None or used > self._fullest.used):
                self._fullest = SharedMemory(mount.f_blocks * mount.f_frsize, used)

    def _count_kills(self) -> int | None:
        text = _read(self._cgroup, "memory.events", "memory.oom_control") if self._cgroup else ""
        found = re.search(r"^oom_kill (\d+)", text, re.MULTILINE)
        return int(found[1]) if found else None

    def _limit(self) -> int | None:
        # Slurm and Kubernetes set the limit on a cgroup above the process's own.
        folders = (self._cgroup, *self._cgroup.parents) if self._cgroup else ()
        limits = [_read(folder, "memory.max", "memory.limit_in_bytes").strip() for folder in folders]
        return min((int(limit) for limit in limits if limit.isdigit() and int(limit) < _UNLIMITED), default=None)


def own_memory_cgroup() -> Path | None:
    """Return the folder of this process's memory cgroup, of version 1 or 2."""
    lines = [line.split(":", 2) for line in _read(Path("/proc/self"), "cgroup").splitlines()]
    paths = {controller: line[2] for line in lines if len(line) == 3 for controller in line[1].split(",")}
    controller = "memory" if "memory" in paths else ""
    if controller not in paths:
        return None
    mount = Path("/sys/fs/cgroup", controller)
    folder = mount / paths[controller].lstrip("/")
    # A container without a cgroup namespace sees the host's path, but has its own cgroup mounted at the top.
    return folder if os.path.isdir(folder) else mount


def _read(folder: Path, *names: str) -> str:
    for name in names:
        with contextlib.suppress(OSError):
            return (folder / name).read_text(errors="replace")
    return ""


def _resident(pid: int) -> int:
    try:
        if sys.platform == "linux":
            # psutil reads the same file, at several times the cost.
            with open(f"/proc/{pid}/statm", "rb", buffering=0) as statm:
                return int(statm.read(64).split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return int(psutil.Process(pid).memory_info().rss)
    except (psutil.Error, OSError, IndexError):
        return 0
