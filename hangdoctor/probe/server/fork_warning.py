"""Keeps Python 3.12+ from warning about a fork because of the probe's server thread.

Python counts the threads after the fork, when libraries such as OpenBLAS have stopped theirs. So a filter is put first
for that one warning. It takes itself out again, and repeats the warning if the job has threads of its own.
"""

from __future__ import annotations

import sys
from _thread import _count
from _warnings import warn
from os import listdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FORKER_AND_SERVER = 2
_muted: list[list[Any]] = []


class _Message:
    """Takes the place of the regular expression in a warnings filter, so that it runs when the warning is raised."""

    pattern = "is multi-threaded, use of fork"

    def match(self, text: str) -> bool:
        if self.pattern not in text:
            return False
        unmute()
        if _thread_count() > _FORKER_AND_SERVER:
            warn(text, DeprecationWarning, 2)
        return True


_FILTER = ("ignore", _Message(), DeprecationWarning, None, 0)


def mute() -> None:
    """Call this just before a fork."""
    if sys.version_info >= (3, 12):
        unmute()
        module: Any = sys.modules.get("warnings") or sys.modules["_warnings"]
        # From 3.14 on, filters may belong to a context (gh-128384).
        filters = module._get_filters() if hasattr(module, "_get_filters") else module.filters
        filters.insert(0, _FILTER)
        _muted.append(filters)


def unmute() -> None:
    """Leave the filters as they were. A forked child gets no warning, so it calls this itself."""
    try:
        while _muted:
            _muted.pop().remove(_FILTER)
    except (IndexError, ValueError):
        pass


def _thread_count() -> int:
    try:
        return len(listdir("/proc/self/task"))
    except OSError:
        return _count() + 1
