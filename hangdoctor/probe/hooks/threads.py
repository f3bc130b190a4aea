"""Threads: who started each, and how it ended."""

from __future__ import annotations

from _thread import get_ident
from sys import exc_info
from time import time, time_ns

from ..runtime import counters, event_log, scopes, stacks
from ..runtime.patching import attempt, hide_frame, observe, replace
from ..server import server_thread
from . import exceptions, queues

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Function, Patches

# A queue's feeder and the thread that hands over descriptors. A loader starts three for each worker in each epoch.
_PLUMBING = tuple(
    f"{package}.{module}" for package in ("multiprocessing", "multiprocess") for module in ("queues", "resource_sharer")
)
_LIKE = ("target", "started_from")
# By id(thread), from `start()` until the new thread runs. Plumbing has an empty stack.
_starting: dict[int, stacks.Stack] = {}


def _before_start(thread: Any) -> None:
    server_thread.start_if_wanted()
    if len(_starting) > 256:
        # Left by starts that failed.
        _starting.clear()
    if event_log.admits("thread"):
        caller = stacks.caller()
        _starting[id(thread)] = (
            [] if caller and caller.f_globals.get("__name__") in _PLUMBING else stacks.of_frame(caller)
        )


def _begin(thread: Any) -> tuple[str, dict[str, object]] | None:
    report = thread._invoke_excepthook

    def record_and_report(*args: object) -> None:
        # Unlike threading.excepthook, this is not the job's to replace, and it sees SystemExit.
        resource = queues.feeding.resource()
        attempt(exceptions.record, "feeder" if resource else "thread", exc_info()[1], resource)
        report(*args)

    thread._invoke_excepthook = record_and_report
    started_from = _starting.pop(id(thread), None)
    if started_from is None:
        return None
    tid = counters.native_id()
    fields: dict[str, object] = {"ident": get_ident(), "name": str.__str__(thread._name), "tid": tid}
    fields["daemon"] = bool(thread._daemonic)
    if started_from:
        target, first_line = stacks.target_of(thread)
        fields.update(target=target, started_from=started_from, frames=first_line)
        # Nothing is to be learned from the arguments of a pool's threads.
        if not (first_line and stacks.is_standard_library(first_line[0][0])):
            fields["scope"] = attempt(scopes.of_target, thread)
    key = f"{tid} {time_ns()}"
    event_log.record("thread", fields, key, _LIKE)
    return key, fields


def _end(thread: Any, begun: tuple[str, dict[str, object]] | None) -> None:
    counters.release_slot()
    if begun:
        key, fields = begun
        if "target" in fields:
            # A kind of their own, so that ended threads cannot push out live ones.
            fields.update(name=str.__str__(thread._name), ended_at=time())
            event_log.record("ended thread", fields, key, _LIKE)
        event_log.forget("thread", key)


def _wrap_bootstrap(original: Function) -> Function:
    def bootstrap(thread: Any) -> None:
        begun = attempt(_begin, thread)
        try:
            original(thread)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            attempt(_end, thread, begun)

    return bootstrap


def _watch_threading(threading: Any) -> None:
    observe(threading.Thread, "start", before=_before_start)
    replace(threading.Thread, "_bootstrap_inner", _wrap_bootstrap)


PATCHES: Patches = {"threading": _watch_threading}
