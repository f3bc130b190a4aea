"""The server thread's answers about stacks, and about the objects in them. No code of the job's is run."""

from __future__ import annotations

import sys
from _thread import get_ident
from sys import _current_frames

from ..introspect import evaluate, frame_locals
from ..runtime import lifecycle, stacks
from ..runtime.patching import attempt
from . import asyncio_tasks, server_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    # By a thread's ident or a task's id: its frames, innermost first, and for a task the ident of its loop's thread.
    Stacks = dict[int, tuple[list[FrameType], int | None]]


def _with_stacks(handler: Callable[[Stacks, Any], object]) -> Callable[[Any], object]:
    """Give a handler fresh stacks for each request. A frame that was kept would keep the job's objects alive."""

    def answer(argument: Any) -> object:
        # Without the GIL, a running thread's frames cannot be read safely.
        if not stacks.has_gil():
            return None
        return handler(_take_stacks(), argument)

    return answer


def _take_stacks() -> Stacks:
    innermost = _current_frames()
    # This frame, held by its own variable, would make a cycle that keeps all the others.
    del innermost[get_ident()]
    found: Stacks = {ident: (_walk(frame), None) for ident, frame in innermost.items()}
    for ident, (stack, _) in list(found.items()) if "_asyncio" in sys.modules else ():
        for task, frames in (attempt(asyncio_tasks.suspended_tasks, stack) or {}).items():
            found[task] = frames, ident
    return found


def _walk(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _threads(found: Stacks, limits: tuple[int, int, list[str]]) -> list[dict[str, object]]:
    """Return each thread and task, with the innermost `head` and the outermost `tail` of its frames."""
    head, tail, wanted = limits
    known = dict(getattr(sys.modules.get("threading"), "_active", {}))
    threads: list[dict[str, object]] = []
    for ident, (stack, runs_on) in found.items():
        numbered = list(enumerate(reversed(stack)))[::-1]
        kept = numbered if len(stack) <= head + tail else numbered[:head] + numbered[-tail:]
        name, tid = (evaluate.stored(known.get(ident), attribute) for attribute in ("_name", "_native_id"))
        # `threading` may leave a forked thread its id from the parent.
        tid = lifecycle.main_tid if ident == lifecycle.main_ident else tid
        frames = [_described(frame, height, wanted) for height, frame in kept if not stacks.is_own(frame.f_code)]
        if runs_on:
            name = stack[-1].f_code.co_name
        threads.append(
            {
                "ident": ident,
                "tid": tid if type(tid) is int else None,
                "name": name if type(name) is str else "",
                "frames": frames,
                "runs_on": runs_on,
            }
        )
    return threads


def _described(frame: FrameType, height: int, wanted: list[str]) -> list[object]:
    """Return a frame's place, its height above the outermost, and those of the wanted names that are its variables."""
    names = frame_locals.names_in(frame)
    return [*stacks.place_in(frame, frame.f_lineno), height, [name for name in wanted if name in names]]


def _values(found: Stacks, request: tuple[Any, list[Any]]) -> list[object]:
    """Return what each expression is in its frame, or None if the thread has moved on since its stack was taken."""
    fields, questions = request
    scopes: dict[int, list[tuple[FrameType, dict[str, object]]]] = {}
    answers = []
    for ident, height, place, expression, literal in questions:
        if ident not in scopes:
            stack = found[ident][0] if ident in found else []
            scopes[ident] = list(zip(stack, frame_locals.of_stack(stack)))[::-1]
        answer = None
        for frame, own in scopes[ident][height : height + 1]:
            if stacks.place(frame.f_code, frame.f_lineno)[1:] == place:
                scope = evaluate.Scope(own, frame_locals.names_in(frame), frame.f_globals)
                answer = evaluate.describe(expression, scope, fields, literal)
        answers.append(answer)
    return answers


server_thread.HANDLERS.update(stacks=_with_stacks(_threads), values=_with_stacks(_values))
