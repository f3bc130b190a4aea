"""The variables of another thread's frames, read without changing what they hold or how long it lives."""

from __future__ import annotations

import sys
from sys import getrefcount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_OPTIMIZED, _VARARGS = 0x1, 0x4
# To a frame's dictionary: the frame's, our variable's, and that of the argument of `getrefcount`.
_OWN_REFERENCES = 3
_FRAME = type(sys._getframe())
# Code that may be using the dictionary that `f_locals` refreshes.
_USES_LOCALS = frozenset(("locals", "vars", "exec", "eval"))
# Before PEP 667, `f_locals` is a dictionary that the frame keeps, and that a trace function writes back.
_IS_SNAPSHOT = sys.version_info < (3, 13)


def names_in(frame: FrameType) -> tuple[str, ...]:
    """Return the names that are a frame's own, bound or not."""
    code = frame.f_code
    return code.co_varnames + code.co_cellvars + code.co_freevars


def of_stack(frames: list[FrameType]) -> list[dict[str, object]]:
    """Return the variables of each frame, innermost first. Those that are not safe to read count as none."""
    found: list[dict[str, object]] = []
    for frame in frames:
        if not frame.f_code.co_flags & _OPTIMIZED:
            found.append({})
        elif not _IS_SNAPSHOT:
            found.append(dict(frame.f_locals))
        else:
            readable = frame.f_trace is None and _USES_LOCALS.isdisjoint(frame.f_code.co_names)
            found.append(_taken(frame) if readable else {})
            if _may_be_tracing(frame, found[-1] if readable else None):
                break
    return found + [{} for _ in frames[len(found) :]]


def _taken(frame: FrameType) -> dict[str, object]:
    kept = frame.f_locals
    variables = dict(kept)
    # Left filled, the frame's dictionary would keep alive what the job deletes later. Empty it unless the job has it.
    if getrefcount(kept) <= _OWN_REFERENCES:
        for name in names_in(frame):
            kept.pop(name, None)
    return variables


def _may_be_tracing(frame: FrameType, variables: dict[str, object] | None) -> bool:
    """Return whether this may be a trace or profile function, whose first argument is the frame below."""
    if variables is None:
        return frame.f_code.co_argcount >= 3 or bool(frame.f_code.co_flags & _VARARGS)
    tuples = [value[0] for value in variables.values() if type(value) is tuple and value]
    return any(type(value) is _FRAME for value in (*variables.values(), *tuples))
