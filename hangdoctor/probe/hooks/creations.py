"""Where the user's code made its queues, pipes, pools, events and semaphores."""

from __future__ import annotations

from sys import _getframe
from time import time

from ..runtime import event_log, stacks
from ..runtime.patching import attempt, hide_frame, in_both_multiprocessings, observe, replace
from . import queues

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ..runtime.patching import Function, Patches

# These only pass the user's call on: `ctx.Queue()`, `Queue[int]()`.
_FACTORIES = ("multiprocessing.context", "multiprocess.context", "typing")
# Not threading.Condition: every queue, event and future makes some.
_SYNCHRONIZERS = {"Semaphore": "semaphore", "BoundedSemaphore": "semaphore", "Event": "event", "Barrier": "barrier"}


def _record(kind: str, frame: FrameType | None, *made: object) -> None:
    """Record objects that were just made, if it was the user's code that asked for them."""
    while frame and stacks.is_library(frame.f_code.co_filename):
        frame = frame.f_back if frame.f_globals.get("__name__") in _FACTORIES else None
    if frame is None or not event_log.admits("creation"):
        return
    frames = stacks.of_frame(frame)[:8]
    for thing in made:
        resource = queues.resource_of(thing) if kind in ("queue", "pipe") else f"object:{id(thing)}"
        fields = {"kind": kind, "resource": resource, "frames": frames, "at": time()}
        event_log.record("creation", fields, resource, ("frames",))


def _record_constructed(kind: str, made: object) -> None:
    # Above this frame are `attempt` and the constructor's wrapper.
    _record(kind, _getframe(3), made)


def _constructors(kinds: dict[str, str]) -> Callable[[Any], None]:
    def watch(owner: type, kind: str) -> None:
        def wrap(original: Function) -> Function:
            def init(self: object, /, *args: Any, **kwargs: Any) -> None:
                try:
                    original(self, *args, **kwargs)
                    attempt(_record_constructed, kind, self)
                except BaseException as error:
                    hide_frame(error)
                    raise

            return init

        replace(owner, "__init__", wrap)

    def patch(module: Any) -> None:
        for name, kind in kinds.items():
            watch(getattr(module, name), kind)

    return patch


def _watch_pipes(module: Any) -> None:
    observe(module, "Pipe", after=lambda ends, *_: _record("pipe", stacks.caller(), *ends))


PATCHES: Patches = in_both_multiprocessings(
    {
        "threading": _constructors(_SYNCHRONIZERS),
        "queue": _constructors({"Queue": "queue"}),
        "concurrent.futures.thread": _constructors({"ThreadPoolExecutor": "pool"}),
        "concurrent.futures.process": _constructors({"ProcessPoolExecutor": "pool"}),
        "multiprocessing.connection": _watch_pipes,
        "multiprocessing.pool": _constructors({"Pool": "pool", "ThreadPool": "pool"}),
        "multiprocessing.queues": _constructors(dict.fromkeys(("Queue", "JoinableQueue", "SimpleQueue"), "queue")),
        "multiprocessing.synchronize": _constructors({"Condition": "condition", **_SYNCHRONIZERS}),
    }
)
