"""Stacks as the log holds them: `(file, line, function)`, innermost first, without the probe's own frames."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from gc import disable, enable, isenabled
from sys import _current_frames, _getframe

from ..protocol import PROBE_FOLDER, SENT_BY_VALUE
from . import ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType, TracebackType
    from typing import Any

    Stack = list[tuple[str, int, str]]

_DEPTH = 48
_OWN = PROBE_FOLDER + os.sep
_STANDARD_LIBRARY = os.path.dirname(getattr(os, "__file__", "<")) + os.sep
_FUNCTION = "co_qualname" if sys.version_info >= (3, 11) else "co_name"
_collector_paused_by: set[int] = set()
has_gil = getattr(sys, "_is_gil_enabled", lambda: True)


def place(code: CodeType, line: int | None) -> tuple[str, int, str]:
    """Return one entry of a stack."""
    return code.co_filename, line or 0, getattr(code, _FUNCTION)


def place_in(frame: FrameType, line: int | None) -> tuple[str, int, str]:
    """Return one entry of a stack, for a function that has a frame."""
    file, line, function = place(frame.f_code, line)
    return _origin(frame) if file == SENT_BY_VALUE else file, line, function


def _origin(frame: FrameType) -> str:
    file = dict.get(frame.f_globals, "__file__")
    return file if type(file) is str else SENT_BY_VALUE


def is_own(code: CodeType) -> bool:
    """Return whether code is the probe's."""
    return code.co_filename.startswith(_OWN)


def is_library(file: str) -> bool:
    """Return whether a file is Python's or an installed library's. The supervisor has the last word on this."""
    if "site-packages" in file or "dist-packages" in file:
        return not ownership.may_be_users(file)
    return file.startswith((_STANDARD_LIBRARY, "<frozen "))


def is_standard_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "-packages" not in file


def caller() -> FrameType | None:
    """Return the innermost frame that is not the probe's."""
    frame: FrameType | None = _getframe(1)
    while frame and is_own(frame.f_code):
        frame = frame.f_back
    return frame


def of_frame(frame: FrameType | None) -> Stack:
    """Return the stack that ends in a frame."""
    stack = []
    while frame:
        code = frame.f_code
        if not code.co_filename.startswith(_OWN):
            file = code.co_filename if code.co_filename != SENT_BY_VALUE else _origin(frame)
            stack.append((file, frame.f_lineno or 0, getattr(code, _FUNCTION)))
        frame = frame.f_back
    return _shortened(stack)


def here() -> Stack:
    """Return the calling thread's stack."""
    return of_frame(_getframe(1))


def innermost_frames() -> dict[int, FrameType]:
    """Return each thread's innermost frame by its ident, or nothing where that cannot be read safely."""
    # Without the GIL, a running thread's frames change under the reader.
    if not has_gil():
        return {}
    me = get_ident()
    # A collection inside _current_frames can deadlock the interpreter (CPython gh-106883).
    if isenabled():
        _collector_paused_by.add(me)
        disable()
    try:
        return _current_frames()
    finally:
        if me in _collector_paused_by:
            enable()
            _collector_paused_by.discard(me)


def resume_collector() -> None:
    """In a forked child, undo the pause of a thread that was in `innermost_frames` at the fork."""
    if _collector_paused_by:
        _collector_paused_by.clear()
        enable()


def of_traceback(entry: TracebackType | None) -> Stack:
    """Return the frames that an exception has left."""
    stack = []
    while entry:
        if not is_own(entry.tb_frame.f_code):
            stack.append(place_in(entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return _shortened(stack[::-1])


def _shortened(stack: Stack) -> Stack:
    if len(stack) <= _DEPTH:
        return stack
    # Below a deep import or framework, the user's own lines are still the ones to show.
    return stack[:_DEPTH] + [entry for entry in stack[_DEPTH:] if not is_library(entry[0])][:8]


def target_of(runner: Any) -> tuple[str, Stack]:
    """Return the name and first line of what a Thread or Process runs."""
    target = getattr(runner, "_target", None) or type(runner).run
    if type(target).__name__ == "partial":
        target = target.func
    if type(target).__name__ == "method":
        target = target.__func__
    if type(target).__name__ not in ("function", "builtin_function_or_method"):
        # Asking any other object for its name could run the job's code.
        return type(target).__qualname__, []
    code = getattr(getattr(target, "__wrapped__", target), "__code__", None)
    return target.__qualname__, [place(code, code.co_firstlineno)] if code else []
