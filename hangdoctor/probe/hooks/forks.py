"""Where every thread stood at a fork. Only the parent can see that, and only the child needs it."""

from __future__ import annotations

import sys
from _thread import _count, get_ident
from time import time

from ..runtime import event_log, lifecycle, native_threads, stacks
from ..runtime.patching import attempt
from ..server import server_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches

_THREADS = 48

# By the forking thread: two may fork at once.
_pending: dict[int, bytes] = {}


def _before() -> None:
    if len(_pending) > _THREADS:
        _pending.clear()
    _pending.pop(get_ident(), None)
    if event_log.is_on():
        server_thread.before_fork()
        # First, since it lets other threads run, and where Python's stand must still hold at the fork.
        fields: dict[str, object] = {"native_threads": attempt(native_threads.recent) or []}
        fields.update(at=time(), frames=stacks.here(), left_behind=_other_threads() if _count() else [])
        _pending[get_ident()] = event_log.packed(fields)


def _other_threads() -> list[dict[str, object]]:
    me = get_ident()
    known = dict(getattr(sys.modules.get("threading"), "_active", {}))
    frames: dict[int, Any] = stacks.innermost_frames() or dict.fromkeys(known)
    frames.pop(me, None)
    frames.pop(server_thread.ident() or me, None)
    # Threads at the same instruction are mostly an idle pool, so one of each comes first.
    places: dict[object, int] = {}
    for ident, frame in frames.items():
        places.setdefault(frame and (id(frame.f_code), frame.f_lasti), ident)
    chosen = list(dict.fromkeys([*places.values(), *frames]))[:_THREADS]
    found = [(ident, stacks.of_frame(frames[ident])) for ident in chosen]
    return [{"ident": ident, "frames": stack, **_identity(known.get(ident))} for ident, stack in found]


def _identity(thread: Any) -> dict[str, object]:
    if thread is None:
        return {}
    return {"name": str.__str__(thread._name), "tid": thread._native_id, "daemon": bool(thread._daemonic)}


def _in_child() -> None:
    stacks.resume_collector()
    lifecycle.begin_in_forked_child()
    if fork := _pending.get(get_ident()):
        event_log.record("fork", fork)


def _watch_forks(os: Any) -> None:
    # None for the parent afterwards: a signal that came during the fork would be handled there, and Python drops
    # whatever such a function raises.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lambda: attempt(_before), after_in_child=lambda: attempt(_in_child))


PATCHES: Patches = {"os": _watch_forks}
