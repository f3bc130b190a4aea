"""Where the user's code made its queues, locks, pools and loaders."""

from __future__ import annotations

from time import time

from ..runtime import event_log, stacks
from ..runtime.patching import in_both_multiprocessings, observe
from . import queues

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..runtime.patching import Patches

# These only pass the user's call on: `ctx.Queue()`, `Queue[int]()`.
_FACTORIES = ("multiprocessing.context", "multiprocess.context", "typing")
_SYNCHRONIZERS = {
    "Semaphore": "semaphore",
    "BoundedSemaphore": "semaphore",
    "Event": "event",
    "Barrier": "barrier",
    "Condition": "condition",
}


def record(kind: str, made: tuple[object, ...]) -> None:
    """Record objects that were just made, if it was the user's code that asked for them."""
    frame = stacks.caller()
    while frame and frame.f_globals.get("__name__") in _FACTORIES:
        frame = frame.f_back
    if frame is None or stacks.is_library(frame.f_code.co_filename) or not event_log.admits("creation"):
        return
    frames = stacks.of_frame(frame)[:8]
    for thing in made:
        resource = queues.resource_of(thing) if kind in ("queue", "pipe") else f"object:{id(thing)}"
        event_log.record(
            "creation", {"kind": kind, "resource": resource, "frames": frames, "at": time()}, resource, frames[0]
        )


def _constructors(kinds: dict[str, str]) -> Callable[[Any], None]:
    def watch(owner: type, kind: str) -> None:
        observe(owner, "__init__", after=lambda _, made, *__: record(kind, (made,)))

    def patch(module: Any) -> None:
        for name, kind in kinds.items():
            watch(getattr(module, name), kind)

    return patch


def _watch_pipes(module: Any) -> None:
    observe(module, "Pipe", after=lambda ends, *_: record("pipe", ends))


PATCHES: Patches = in_both_multiprocessings(
    {
        "threading": _constructors(_SYNCHRONIZERS),
        "queue": _constructors({"Queue": "queue"}),
        "concurrent.futures.thread": _constructors({"ThreadPoolExecutor": "pool"}),
        "concurrent.futures.process": _constructors({"ProcessPoolExecutor": "pool"}),
        "multiprocessing.connection": _watch_pipes,
        "multiprocessing.pool": _constructors({"Pool": "pool", "ThreadPool": "pool"}),
        "multiprocessing.queues": _constructors(dict.fromkeys(("Queue", "JoinableQueue", "SimpleQueue"), "queue")),
        "multiprocessing.synchronize": _constructors({"Lock": "lock", "RLock": "lock", **_SYNCHRONIZERS}),
    }
)
