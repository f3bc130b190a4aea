"""Where the tasks of an idle asyncio loop are suspended. No thread's stack shows that."""

from __future__ import annotations

import sys
from gc import get_referents

from ..introspect import frame_locals
from ..introspect.safe_access import first, is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_MAX_TASKS, _MAX_DEPTH = 64, 30
# An idle loop has at most two frames of its selector inside `_run_once`.
_POLL_DEPTH = 3
# By type: the attributes for its frame, and for what it awaits.
_SUSPENDABLE = {"coroutine": ("cr_frame", "cr_await"), "generator": ("gi_frame", "gi_yieldfrom")}


def suspended_tasks(stack: list[FrameType]) -> dict[int, list[FrameType]]:
    """Return the stack of each waiting task of a thread's loop, by the task's id. The loop's main task is first."""
    names = [frame.f_code.co_name if "asyncio" in frame.f_code.co_filename else "" for frame in stack]
    if "_run_once" not in names[:_POLL_DEPTH] or not stack[0].f_code.co_name.endswith(("select", "_poll")):
        return {}
    scopes = dict(zip(names, frame_locals.of_stack(stack)))
    loop, awaited = scopes["_run_once"].get("self"), scopes.get("run_until_complete", {}).get("future")
    # Through the C class, so that no subclass's method runs.
    native = sys.modules["_asyncio"].Task
    tasks = [task for task in (awaited, *_all_tasks(loop)) if is_a(task, native)]
    waiting = [task for task in tasks if native.get_loop(task) is loop and native._fut_waiter.__get__(task) is not None]
    return {id(task): frames for task in waiting[:_MAX_TASKS] if (frames := _stack(native.get_coro(task)))}


def _all_tasks(loop: object) -> list[object]:
    module = sys.modules["asyncio.tasks"]
    registry = module._all_tasks if sys.version_info < (3, 12) else module._scheduled_tasks
    # From 3.14 on the registry has only foreign tasks, whose methods `all_tasks` would call (gh-128002).
    if sys.version_info >= (3, 14) and not registry.data:
        return list(module.all_tasks(loop))
    return [reference() for reference in first(registry.data, 4 * _MAX_TASKS)]


def _stack(awaited: Any) -> list[FrameType]:
    frames: list[FrameType] = []
    while len(frames) < _MAX_DEPTH and type(type(awaited)) is type and type(awaited).__module__ == "builtins":
        if type(awaited).__name__ == "coroutine_wrapper":
            # What `coroutine.__await__()` returns has no attribute for it.
            (awaited,) = get_referents(awaited)
        attributes = _SUSPENDABLE.get(type(awaited).__name__)
        if not attributes or (frame := getattr(awaited, attributes[0])) is None:
            break
        frames.insert(0, frame)
        awaited = getattr(awaited, attributes[1])
    return frames
