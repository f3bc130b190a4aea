"""Who holds a lock. Most locks record no owner, so it is read from the `with` blocks around each thread's line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hangdoctor.analyze.edges.mentions import Match, match
from hangdoctor.analyze.frames import function_of, module_of, site
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.objects import identity, last_name
from hangdoctor.analyze.waits.types import Op
from hangdoctor.model.frames import Call, Frame


class Hold(NamedTuple):
    node: Node
    sure: Match
    # Where it took the lock, if that shows.
    frame: Frame | None = None
    call: Call | None = None


def holders(index: ThreadIndex, waiter: Node) -> list[Hold]:
    """Return who holds the lock or semaphore that a thread waits for: live threads if any, else those that are gone."""
    process, wait = waiter.process, waiter.wait
    processes = index.family(process) if wait.shared else [process]
    live = [node for member in processes for node in index.threads(member) if not node.gone]
    absent = [] if wait.shared else index.left_behind(process)
    absent = [*absent, *(node for member in processes for node in index.ended_threads(member))]
    absent += [node for member in processes for node in index.threads(member) if node.gone]
    if wait.owner:
        owned = [node for node in (*live, *absent) if wait.owner in (node.thread.ident, node.thread.tid)]
        # An ident is reused once its thread has ended, and in a forked child.
        shown = [hold for node in owned for hold in _holds(waiter, node, node.frames)]
        recorded = next(iter(shown), None) or next((Hold(node, Match.IDENTITY) for node in owned), None)
        return [recorded._replace(sure=Match.IDENTITY)] if recorded else []
    for candidates in (live, absent):
        found = [hold for node in candidates for hold in _holds(waiter, node, node.frames)[:1]]
        if found := [hold for hold in found if _still_holds(hold)]:
            best = max(hold.sure for hold in found)
            return [hold for hold in found if hold.sure == best]
    return []


def held_across_fork(waiter: Node, main: Node) -> Hold | None:
    """Return the hold of the very thread that forked, which the child's copy of it never releases."""
    return next(iter(_holds(waiter, main, main.inherited)), None)


def any_holds(node: Node) -> list[Hold]:
    """Return a thread's holds on whatever locks, for when no name matches. Waiting on a condition releases it."""
    return [
        Hold(node, Match.METHOD, frame, hold)
        for frame in node.frames
        # Condition.wait() sleeps by taking a lock of its own twice.
        if site(frame) != "threading:wait"
        for hold in frame.holds
        if not any(call.receiver == hold.receiver and call.method in ("wait", "wait_for") for call in frame.calls)
    ]


def _holds(waiter: Node, node: Node, frames: Iterable[Frame]) -> list[Hold]:
    released = _released_while_waiting(node)
    found = []
    for frame in frames:
        for call in (*frame.holds, *_entered_before(node, frame)):
            if node.kind is Op.LOCK and call in frame.calls and call.receiver == node.wait.name:
                continue
            key = identity(node.process, frame.values.get(call.receiver))
            sure = match(waiter, waiter.wait.key, node, frame, call)
            if sure is Match.NAME and not _shares_names(waiter, frame):
                continue
            if sure >= Match.NAME and not released & {key, last_name(call.receiver)}:
                found.append(Hold(node, sure, frame, call))
    return found


def _shares_names(waiter: Node, frame: Frame) -> bool:
    """Names are only telling among the user's code, or within one library file."""
    if frame.user:
        return bool(waiter.user_frames) or not waiter.frames
    return any(own.file == frame.file for own in waiter.frames[:4])


def _entered_before(node: Node, frame: Frame) -> list[Call]:
    """Return the locks that `with first, second:` has taken while it waits for a later one."""
    if node.kind is not Op.LOCK or frame not in node.user_frames[:1]:
        return []
    entered = [call for call in frame.calls if call.method == "__enter__"]
    names = [call.receiver for call in entered]
    return entered[: names.index(node.wait.name)] if node.wait.name in names else []


def _released_while_waiting(node: Node) -> set[str]:
    """Return the keys and names of the conditions that a thread waits on, since waiting releases their locks."""
    released = set()
    for frame in node.frames[:3]:
        waits = function_of(frame) in ("wait", "_acquire_restore")
        if waits and module_of(frame) in ("threading", "multiprocessing.synchronize"):
            released.add(identity(node.process, frame.values.get("self")))
    if released and node.wait.name:
        released.add(last_name(node.wait.name))
    return released - {""}


def _still_holds(hold: Hold) -> bool:
    """An exception leaves a `with` block and so releases its lock. Only a bare `acquire()` outlives one."""
    return not hold.node.gone or hold.node.is_left_behind or bool(hold.call and hold.call.method == "acquire")
