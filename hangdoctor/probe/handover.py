"""The responder's answers about stacks, and about the objects in them. No code of the job's is run."""

from __future__ import annotations

import gc
import sys
from _thread import get_ident

from . import lifetime, responder, stacks, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_OPTIMIZED = 0x1
# Code that may be using the dictionary that `f_locals` refreshes.
_USES_LOCALS = frozenset(("locals", "vars", "exec", "eval"))
_FRAME = type(sys._getframe())

# The collector's thresholds while it is paused.
_paused: list[tuple[int, ...]] = []


def _with_frames(handler: Callable[[dict[int, FrameType], Any], object]) -> Callable[[Any], object]:
    def answer(argument: Any) -> object:
        # Without the GIL, a running thread's frames cannot be read safely.
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            return None
        # A collection here would run the job's finalisers on this thread, and can deadlock (CPython gh-106883).
        _paused.append(gc.get_threshold())
        gc.set_threshold(0)
        try:
            frames = sys._current_frames()
            del frames[get_ident()]
            return handler(frames, argument)
        finally:
            _resume_collector()

    return answer


def _resume_collector() -> None:
    """Undo the pause, also in a child that was forked during an answer."""
    if _paused and (thresholds := _paused.pop()) and gc.get_threshold()[0] == 0:
        gc.set_threshold(*thresholds)


def _walk(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _stacks(innermost: dict[int, FrameType], limits: tuple[int, int, list[str]]) -> list[dict[str, object]]:
    """Return each thread. A frame has its height above the outermost, and which of some names are its variables."""
    head, tail, wanted = limits
    known = dict(getattr(sys.modules.get("threading"), "_active", {}))
    threads: list[dict[str, object]] = []
    for ident, frame in innermost.items():
        stack = list(enumerate(reversed(_walk(frame))))[::-1]
        kept = stack if len(stack) <= head + tail else stack[:head] + stack[-tail:]
        name, tid = (values.stored(known.get(ident), attribute) for attribute in ("_name", "_native_id"))
        threads.append(
            {
                "ident": ident,
                "tid": tid if type(tid) is int else None,
                "name": name if type(name) is str else "",
                "frames": [
                    [*stacks.place(f.f_code, f.f_lineno), height, [n for n in wanted if n in _variable_names(f)]]
                    for height, f in kept
                    if not stacks.is_own(f.f_code)
                ],
            }
        )
    return threads


def _variable_names(frame: FrameType) -> tuple[str, ...]:
    code = frame.f_code
    return code.co_varnames + code.co_cellvars + code.co_freevars


def _values(innermost: dict[int, FrameType], request: tuple[Any, list[Any]]) -> list[object]:
    """Return what each expression is in its frame, or None if the thread has moved on since its stack was taken."""
    fields, questions = request
    scopes: dict[int, list[tuple[FrameType, dict[str, object]]]] = {}
    answers = []
    for ident, height, place, expression, literal in questions:
        if ident not in scopes:
            scopes[ident] = _scopes(innermost.get(ident))
        answer = None
        for frame, variables in scopes[ident][height : height + 1]:
            if stacks.place(frame.f_code, frame.f_lineno)[1:] == place:
                scope = values.Scope(variables, _variable_names(frame), frame.f_globals)
                answer = values.describe(expression, scope, fields, literal)
        answers.append(answer)
    return answers


def _scopes(innermost: FrameType | None) -> list[tuple[FrameType, dict[str, object]]]:
    """Return a thread's frames with their variables, outermost first."""
    scopes = []
    traced = False
    for frame in _walk(innermost):
        variables = {} if traced else _variables(frame)
        # Inside a trace or profile function, the dictionary of the frame below is about to be written back to it.
        traced = traced or (sys.version_info < (3, 13) and any(type(v) is _FRAME for v in variables.values()))
        traced = traced or (sys.version_info < (3, 13) and _is_opaque(frame) and frame.f_code.co_argcount >= 3)
        scopes.append((frame, variables))
    return scopes[::-1]


def _is_opaque(frame: FrameType) -> bool:
    return frame.f_trace is not None or not _USES_LOCALS.isdisjoint(frame.f_code.co_names)


def _variables(frame: FrameType) -> dict[str, object]:
    if not frame.f_code.co_flags & _OPTIMIZED:
        return {}
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # Before PEP 667 the frame keeps the dictionary, which would hold on to all that the job deletes later.
    if _is_opaque(frame):
        return {}
    kept = frame.f_locals
    variables = dict(kept)
    # The frame, `kept` and the argument.
    if sys.getrefcount(kept) <= 3:
        for name in _variable_names(frame):
            kept.pop(name, None)
    return variables


responder.HANDLERS.update(stacks=_with_frames(_stacks), values=_with_frames(_values))
lifetime.ON_BEGIN.append(_resume_collector)
