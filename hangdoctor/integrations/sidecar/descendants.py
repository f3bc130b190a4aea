"""Which processes belong to a watched process, and which of them a task started."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Mapping
from os import close, read
from os import open as open_fd

import psutil

from hangdoctor.libraries.commands import is_shared_server

# A time on the clock that process starts are given in, and the last pid handed out by then.
Mark = tuple[float, int]

_TICK_S = 0.01
_COARSEST_STAMP_S = 2.0


def mark() -> Mark:
    """Return the present moment. It must be cheap, since it is taken for every test."""
    if sys.platform != "linux":
        return time.time(), 0
    now = time.clock_gettime(time.CLOCK_BOOTTIME)
    try:
        fd = open_fd("/proc/sys/kernel/ns_last_pid", os.O_RDONLY)
    except OSError:
        return now, 0
    try:
        return now, int(read(fd, 32))
    except (OSError, ValueError):
        return now, 0
    finally:
        close(fd)


def time_of(moment: Mark) -> float:
    """Return a mark in seconds since the epoch. The watched process cannot: its clock may be frozen by a test."""
    return time.time() - (mark()[0] - moment[0])


def probed(start_times: Mapping[int, float]) -> list[int]:
    """Return those of a channel's processes that live. The region of one that ended may linger."""
    found = []
    for pid, started_at in start_times.items():
        with contextlib.suppress(psutil.Error):
            # One that is younger than its region has merely been given the same pid.
            if psutil.Process(pid).create_time() <= started_at + _COARSEST_STAMP_S:
                found.append(pid)
    return found


def orphans(root: int, known: Iterable[int]) -> list[int]:
    """Return the known processes that no longer descend from the root or from another known process."""
    family = {root, *known}
    found = []
    for pid in family - {root}:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE and not any(up.pid in family for up in process.parents()):
                found.append(pid)
    return sorted(found)


def started_since(since: Mark, root: int, known: Iterable[int], variable: tuple[str, str]) -> list[int]:
    """Return the tops of the process trees that the root started after a mark, orphans included.

    An orphan is recognised by being `known` to the probe, or by an environment variable that it inherited.
    """
    candidates = []
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(root).children():
            with contextlib.suppress(psutil.Error):
                candidates += child.children() if is_shared_server(child.cmdline()) else [child]
    inheritors = [p.pid for p in psutil.process_iter(["environ"]) if variable in (p.info["environ"] or {}).items()]
    for pid in orphans(root, [*known, *inheritors]):
        with contextlib.suppress(psutil.Error):
            candidates.append(psutil.Process(pid))
    return [process.pid for process in candidates if began_after(process, since)]


def began_after(process: psutil.Process, since: Mark) -> bool:
    """Return whether a process, or on Linux a thread, started after a mark."""
    moment, last_pid = since
    try:
        if sys.platform != "linux":
            return process.create_time() >= moment
        began = process.create_time() - psutil.boot_time()
    except psutil.Error:
        return False
    # Linux rounds a start down to a tick. Within the mark's own tick, the order of pids decides.
    in_same_tick = abs(began + _TICK_S / 2 - moment) < _TICK_S
    return process.pid > last_pid if in_same_tick else began > moment
