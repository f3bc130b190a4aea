"""This process's threads that run no Python, such as a library's pool, as Linux shows them."""

from __future__ import annotations

import sys
from _thread import _count
from os import O_RDONLY, close, getpid, read, scandir, stat
from os import open as open_fd
from time import monotonic

from . import counters

_TASKS = "/proc/self/task"
_MAX_THREADS = 64
# A loader forks all of its workers within this time, and one reading serves them all.
_FRESH_S = 1.0
# Each read lets go of the GIL, and a thread that computes then keeps it for 5 ms.
_BUDGET_S = 0.005
_BESIDE_THREADS, _REGISTERS_AT = 2, 7

# The process, its number of threads, the time, and what was found.
_latest: list[tuple[int, int, float, list[dict[str, object]]]] = []


def recent() -> list[dict[str, object]]:
    """Return the id, the name and, if it is blocked, the registers of each."""
    count = stat(_TASKS).st_nlink - _BESIDE_THREADS if sys.platform == "linux" else 0
    if count <= _count() + 1:
        return []
    # Python's threads come and go between two forks, as a queue's feeder does.
    count -= _count()
    for pid, earlier_count, at, found in _latest:
        if (pid, earlier_count) == (getpid(), count) and monotonic() < at + _FRESH_S:
            return found
    _latest[:] = [(getpid(), count, monotonic(), _read_all())]
    return _latest[0][-1]


def _read_all() -> list[dict[str, object]]:
    active = dict(getattr(sys.modules.get("threading"), "_active", {}))
    python = {getpid(), counters.native_id(), *(thread._native_id for thread in active.values() if _is_own(thread))}
    tids, deadline = [], monotonic() + _BUDGET_S
    with scandir(_TASKS) as entries:
        for entry in entries:
            tids += [int(entry.name)] if int(entry.name) not in python else []
            if monotonic() > deadline:
                break
    found: list[dict[str, object]] = []
    # A pool's threads have ids in a row, so an even choice has some of each.
    for tid in tids[:: len(tids) // _MAX_THREADS + 1]:
        found.append({"ident": 0, "tid": tid})
        if monotonic() < deadline:
            found[-1]["name"] = _text(tid, "comm").strip()
            found[-1]["registers"] = [int(word, 16) for word in _text(tid, "syscall").split()[_REGISTERS_AT:]] or None
    return found


def _is_own(thread: object) -> bool:
    """`threading` also lists a native thread that has once called into Python."""
    return type(thread).__name__ != "_DummyThread"


def _text(tid: int, name: str) -> str:
    try:
        fd = open_fd(f"{_TASKS}/{tid}/{name}", O_RDONLY)
    except (FileNotFoundError, PermissionError):
        return ""
    try:
        return read(fd, 256).decode("utf-8", "replace")
    except (ProcessLookupError, PermissionError):
        return ""
    finally:
        close(fd)
