"""Threads: who started each, and how it ended."""

from __future__ import annotations

import sys
from _thread import get_ident
from time import time

from ..runtime import counters, event_log, scopes, stacks
from ..runtime.patching import attempt, hide_frame, observe, replace
from . import exceptions, queues

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Function, Patches

# By id(thread), from `start()` until the new thread runs.
_starting: dict[int, stacks.Stack] = {}


def _before_start(thread: Any) -> None:
    if len(_starting) > 256:
        # Left by starts that failed.
        _starting.clear()
    if event_log.admits("thread"):
        _starting[id(thread)] = stacks.here()


def _begin(thread: Any) -> tuple[str, dict[str, object], object] | None:
    report = thread._invoke_excepthook

    def record_and_report(*args: object) -> None:
        # Unlike threading.excepthook, this is not the job's to replace, and it sees SystemExit.
        resource = queues.feeding.resource
        attempt(exceptions.record, "feeder" if resource else "thread", sys.exc_info()[1], resource)
        report(*args)

    thread._invoke_excepthook = record_and_report
    started_from = _starting.pop(id(thread), None)
    if started_from is None:
        return None
    target, first_line = stacks.target_of(thread)
    fields: dict[str, object] = {
        "ident": get_ident(),
        "name": str(thread.name),
        "tid": counters.native_id(),
        "target": target,
        "daemon": bool(thread.daemon),
        "started_from": started_from,
        "frames": first_line,
        "scope": attempt(_scope_of_own_target, thread, first_line),
    }
    key, group = f"{fields['tid']} {time()}", (target, stacks.site(started_from))
    event_log.record("thread", fields, key, group)
    return key, fields, group


def _scope_of_own_target(thread: Any, first_line: stacks.Stack) -> dict[str, object] | None:
    # A loader starts a feeder for each worker, and nothing is to be learned from their arguments.
    is_standard = bool(first_line) and stacks.is_standard_library(first_line[0][0])
    return None if is_standard else scopes.of_target(thread)


def _end(thread: Any, begun: tuple[str, dict[str, object], object] | None) -> None:
    counters.release_slot()
    if begun:
        key, fields, group = begun
        # A kind of their own, so that ended threads cannot push out live ones.
        event_log.record("ended thread", {**fields, "name": str(thread.name), "ended_at": time()}, key, group)
        event_log.forget("thread", key, group)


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
