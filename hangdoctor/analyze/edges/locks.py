"""Who holds a lock. Most locks record no owner, so it is read from what each thread has entered or acquired."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.candidates import Candidates, access_keys, wait_keys
from hangdoctor.analyze.edges.types import Edge
from hangdoctor.analyze.edges.uses import Access, are_spelled_alike, as_access, is_about
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.types import identity
from hangdoctor.libraries.frames import is_at
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Call, Frame
from hangdoctor.model.waits import Op, ResourceId

# A wait and the lock that it is about are this near the top of a stack.
_WAIT_DEPTH = 4


def holders(index: ThreadIndex, waiter: Node) -> list[Edge]:
    """Return who holds the lock or semaphore that a thread waits for: live threads if any, else those that are gone."""
    return index.once(("holders of", waiter), lambda: _holders(index, waiter))


def _holders(index: ThreadIndex, waiter: Node) -> list[Edge]:
    everyone = index.once(("takers", index.scope(waiter)), lambda: Candidates(_who_may_hold(index, waiter), _keys))
    if waiter.wait.owner:
        return _recorded_owner(waiter, everyone.under([waiter.wait.owner]))
    takers = everyone.under(wait_keys(waiter, waiter.resource.id))
    for candidates in ([node for node in takers if not node.gone], [node for node in takers if node.gone]):
        found = [edge for node in candidates for edge in _holds(waiter, node, node.frames)[:1] if _still_holds(edge)]
        best = max((edge.basis for edge in found), default=None)
        found = [edge for edge in found if edge.basis is best]
        if found:
            return _likeliest(waiter, found) if waiter.op is Op.LOCK else found
    return []


def _likeliest(waiter: Node, holds: list[Edge]) -> list[Edge]:
    """A lock has one holder, though the source may show several: an `acquire()` under an `if`, or an early release."""
    own = [hold for hold in holds if hold.blocker is waiter]
    awaited = waiter.resource.id
    if own and awaited and all(hold.blocker.op is Op.LOCK and hold.blocker.resource.id == awaited for hold in holds):
        # Whichever of them has it waits for itself.
        return own
    return [hold for hold in holds if hold.blocker is not waiter] or own


def held_across_fork(waiter: Node, main: Node) -> Edge | None:
    """Return the lock that the forking thread held at the fork, which its copy in the child never releases."""
    return next(iter(_holds(waiter, main, main.inherited)), None)


def unread_holds(waiter: Node, node: Node) -> list[Edge]:
    """Return a thread's holds on locks that could not be read, any of which may be the awaited one."""
    return [
        Edge(waiter, node, Basis.SOURCE, frame, hold)
        for frame in node.frames
        # Condition.wait() sleeps by taking a lock of its own twice.
        if not is_at(frame, Place.WAITS_ON_CONDITION)
        for hold in frame.holds
        if not _waits_on(frame, hold) and not (waiter.resource.id and _is_traced(frame, hold))
    ]


def _who_may_hold(index: ThreadIndex, waiter: Node) -> Iterator[Node]:
    shared = waiter.resource.shared
    processes = index.family(waiter.process) if shared else [waiter.process]
    members = [node for process in processes for node in index.threads(process)]
    yield from (node for node in members if not node.gone)
    yield from () if shared else index.left_behind(waiter.process)
    yield from (node for process in processes for node in index.ended_threads(process))
    yield from (node for node in members if node.gone)


def _keys(node: Node) -> Iterator[Hashable]:
    yield from (node.thread.ident, node.thread.tid)
    yield from access_keys(access for frame in node.frames for access in _taken_in(node, frame))


def _waits_on(frame: Frame, hold: Call) -> bool:
    return any(call.receiver == hold.receiver and call.method in ("wait", "wait_for") for call in frame.calls)


def _is_traced(frame: Frame, hold: Call) -> bool:
    return any(use.resource and (use.call.line, use.call.receiver) == (hold.line, hold.receiver) for use in frame.held)


def _recorded_owner(waiter: Node, owners: list[Node]) -> list[Edge]:
    # An ident is reused once its thread has ended, and in a forked child, so one that shows the lock comes first.
    shown = [replace(edge, basis=Basis.OWNER) for node in owners for edge in _holds(waiter, node, node.frames)]
    return (shown or [Edge(waiter, node, Basis.OWNER) for node in owners])[:1]


def _holds(waiter: Node, node: Node, frames: Iterable[Frame]) -> list[Edge]:
    found = []
    for frame in frames:
        for access in _taken_in(node, frame):
            basis = is_about(waiter, waiter.resource.id, node, access)
            if basis is Basis.GUESS and not _shares_names(waiter, frame):
                continue
            if basis and not _is_released_by_waiting(node, access):
                found.append(Edge(waiter, node, basis, frame, access.call))
    return found


def _taken_in(node: Node, frame: Frame) -> Iterator[Access]:
    """Yield the locks that a frame has taken, less the one that its line is still waiting for."""
    is_waiting = node.op is Op.LOCK
    for use in frame.held:
        resource = ResourceId.parse(use.resource)
        if resource and not (is_waiting and use.call.line == frame.line and resource == node.resource.id):
            yield Access(frame.file, use.call, resource, Basis.OWNER)
    for call in (*frame.holds, *_entered_before(node, frame)):
        awaited = is_waiting and call in frame.calls and call.receiver == node.resource.label
        if not awaited and not _is_traced(frame, call) and (access := as_access(node, frame, call, Basis.OWNER)):
            yield access


def _shares_names(waiter: Node, frame: Frame) -> bool:
    """Names are only telling among the user's code, or within one library file."""
    if frame.user:
        return bool(waiter.user_frames) or not waiter.frames
    return any(own.file == frame.file for own in waiter.frames[:_WAIT_DEPTH])


def _entered_before(node: Node, frame: Frame) -> list[Call]:
    """Return the locks that `with first, second:` has taken while it waits for a later one."""
    if node.op is not Op.LOCK or frame not in node.user_frames[:1]:
        return []
    entered = [call for call in frame.calls if call.method == "__enter__"]
    names = [call.receiver for call in entered]
    return entered[: names.index(node.resource.label)] if node.resource.label in names else []


def _is_released_by_waiting(node: Node, access: Access) -> bool:
    """Return whether a thread waits on the condition whose lock this is, which lets go of it."""
    waits = [frame for frame in node.frames[: _WAIT_DEPTH - 1] if is_at(frame, Place.WAITS_ON_CONDITION)]
    conditions = {identity(node.process, frame.values.get("self")) for frame in waits} - {None}
    if conditions and access.resource:
        return access.resource in conditions
    return bool(waits) and are_spelled_alike(node.resource.label, access.call.receiver)


def _still_holds(edge: Edge) -> bool:
    """An exception leaves a `with` block and so releases its lock. Only a bare `acquire()` outlives one."""
    holder = edge.blocker
    return not holder.gone or holder.is_left_behind or bool(edge.call and edge.call.method == "acquire")
