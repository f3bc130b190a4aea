"""Who should end a wait that has no owner: on a queue, a pipe, a socket, an event or the like."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.candidates import Candidates, access_keys, wait_keys
from hangdoctor.analyze.edges.types import Edge, edges_to
from hangdoctor.analyze.edges.uses import accesses, is_about, own_calls
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import TRAITS
from hangdoctor.analyze.waits.types import identity
from hangdoctor.libraries.calls import READS_PIPE, SERVES_SOCKET, WRITES_PIPE
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.objects import variable
from hangdoctor.libraries.spec import Place
from hangdoctor.model.history import Usage
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import Op, ResourceId, ResourceType, Role


def users(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return those that were seen to do, or whose code does, what would end the wait."""
    resource = node.resource
    is_barrier = resource.type is ResourceType.BARRIER
    methods = {"wait"} if is_barrier else TRAITS[node.op].ended_by
    awaited = far_end(node)
    others = _who_may_use(index, node, methods) + ([] if resource.shared else index.left_behind(node.process))
    # The thread that runs a task's loop only starts the other tasks, which are in the graph themselves.
    others = [other for other in others if not node.thread.runs_on or other.thread.ident != node.thread.runs_on]
    # One that ended before the object was made used another, which had the same address.
    made_at = _made_at(node)
    others = [o for o in others if not (o.gone and o.gone.at and o.gone.at < made_at and not o.is_left_behind)]
    found, unread = [], []
    for other in others:
        if is_barrier and other.op is node.op and resource.id and other.resource.id == resource.id:
            continue
        calls = list(accesses(index.snapshot, other, methods))
        bases = [_seen_to_use(index, node, awaited, other), *(is_about(node, awaited, other, call) for call in calls)]
        if basis := max(filter(None, bases), default=None):
            found.append(Edge(node, other, basis))
        elif other.gone and node.op is not Op.PUT and any(not (awaited and call.resource) for call in calls):
            unread.append(other)
    # `get` and `set` are methods of too many things to go by alone, but a death is a strong hint.
    found += edges_to(node, [other for other in unread if other.died or not found], Basis.GUESS)
    if node.op is Op.GET and resource.shared:
        for feeder in (other for other in others if other.role is Role.FEEDER and not other.idle and not other.gone):
            target = identity(feeder.process, variable(feeder.frames, "send_bytes"))
            found += (
                edges_to(node, [feeder], Basis.OWNER if target else Basis.SOURCE) if target in (awaited, None) else []
            )
    return found


def queue_partners(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return who should feed a queue or pipe, or read it."""
    if node.wait.queued and (stopped := index.once(("stopped", index.scope(node)), lambda: _stopped(index, node))):
        return edges_to(node, stopped, Basis.SOURCE)
    found = [] if node.resource.type is ResourceType.PIPE else users(index, node)
    if node.resource.type is ResourceType.QUEUE or any(edge.blocker.gone for edge in found):
        return found
    return found or other_end(index, node)


def other_end(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return the threads that stand for the processes at the other end of a thread's pipes and sockets."""
    found: list[Edge] = []
    for file in node.wait.files:
        if file.kind not in ("pipe", "fifo") and not file.peer:
            continue
        target = file.peer or file.target
        processes = index.holders_of(node.process, target, writable=node.op is not Op.PUT)
        threads = [other for process in processes for other in index.threads(process) if other is not node]
        # Forked children inherit descriptors that they never use, so a process that is seen at that end wins.
        if at_end := [other for other in threads if any(theirs.target == target for theirs in other.wait.files)]:
            found += edges_to(node, [other for other in at_end if other.op is not node.op or file.peer], Basis.OWNER)
            continue
        for other in threads:
            if (other.process is not node.process or len(processes) == 1) and (basis := _may_serve(index, node, other)):
                found.append(Edge(node, other, basis))
        if node.op is Op.PUT and [node.process] == processes and not found:
            found.append(Edge(node, node, Basis.OWNER))
    return found


def has_used(index: ThreadIndex, other: Node, resource: ResourceId | None, action: str) -> bool:
    """Return whether the probe saw a thread, or any thread of a process that has ended, use a queue."""
    gone = other.gone
    # A thread that a fork left behind used the parent's original of the object.
    process = index.parent(other.process) if other.is_left_behind else other.process
    if process is None or resource is None:
        return False
    if gone and gone.what == "process":
        return any((usage.resource, usage.action) == (str(resource), action) for usage in process.usages)
    own = _usages(index, process, other.thread.ident, action)
    return any(usage.resource == str(resource) and _was_its_turn(process, other, usage.at) for usage in own)


def _stopped(index: ThreadIndex, node: Node) -> list[Node]:
    return [other for other in index.in_scope(node) if other.op is Op.STOPPED]


def _who_may_use(index: ThreadIndex, node: Node, methods: Collection[str]) -> list[Node]:
    """Return a thread's sharers, less those that nothing ties to what it waits on."""
    action = TRAITS[node.op].recorded_use

    def keys(other: Node) -> Iterator[Hashable]:
        yield from access_keys(accesses(index.snapshot, other, methods))
        yield from (
            ResourceId.parse(usage.resource) for usage in _usages(index, other.process, other.thread.ident, action)
        )
        if other.gone or (other.role is Role.FEEDER and not other.idle):
            yield "any"
        elif node.op is Op.TASKS and other.op is Op.GET:
            yield other.resource.id

    kind = "users", index.scope(node), node.op, frozenset(methods)
    everyone = index.once(kind, lambda: Candidates(index.in_scope(node), keys))
    return [other for other in everyone.under(["any", *wait_keys(node, far_end(node))]) if other is not node]


def _usages(index: ThreadIndex, process: Process, ident: int | None, action: str) -> list[Usage]:
    def by_thread() -> dict[Hashable, list[Usage]]:
        found: dict[Hashable, list[Usage]] = defaultdict(list)
        for usage in process.usages:
            found[usage.thread_ident, usage.action].append(usage)
        return found

    return index.once(("usages", process_id(process)), by_thread).get((ident, action), [])


def _was_its_turn(process: Process, node: Node, at: float | None) -> bool:
    """A new thread often gets the ident of one that has ended. Return whether this one had it at some time."""
    own_end = node.gone.at if node.gone and node.gone.what == "thread" else None
    ends = (record.ended_at for record in process.thread_records if record.ident == node.thread.ident)
    next_end = min((end for end in ends if end and at and end >= at), default=None)
    if at is None or (node.gone and node.gone.what != "thread"):
        return True
    return next_end == own_end if next_end or not own_end else at <= own_end


def _made_at(node: Node) -> float:
    """Return when the probe saw the awaited object being made, or 0."""
    resource = str(node.resource.id)
    return max((creation.at or 0 for creation in node.process.creations if creation.resource == resource), default=0)


def far_end(node: Node) -> ResourceId | None:
    """Return what the other side acts on. The two ends of a Pipe() are sockets with an inode each."""
    own = node.resource.id
    return next((ResourceId.parse(file.peer) for file in node.wait.files if file.peer and file.target == str(own)), own)


def _seen_to_use(index: ThreadIndex, node: Node, awaited: ResourceId | None, other: Node) -> Basis | None:
    consumes = node.op is Op.TASKS and other.op is Op.GET and awaited and other.resource.id == awaited
    return Basis.RECORDED if consumes or has_used(index, other, awaited, TRAITS[node.op].recorded_use) else None


def _may_serve(index: ThreadIndex, waiter: Node, other: Node) -> Basis | None:
    """Return how it is known that a thread, in a process that has the other end, is the one that should use it."""
    if other.idle or other.op is Op.ACCEPT:
        return None
    if other.op is Op.STOPPED or (other.thread.main and other.process is not waiter.process):
        return Basis.OWNER
    methods = {call.method for frame in other.user_frames for call in own_calls(index.snapshot, frame)}
    if waiter.op is Op.IO:
        is_client = any(f.function == own.function for f in other.user_frames for own in waiter.user_frames[:1])
        serves = methods & SERVES_SOCKET or find(other.frames, Place.SERVES_REQUEST)
        return Basis.SOURCE if serves and other.op is not Op.SLEEP and not is_client else None
    on_a_child = other.op is Op.PROCESS or other.resource.type is ResourceType.PIPE
    has_the_code = methods & (READS_PIPE if waiter.op is Op.PUT else WRITES_PIPE)
    return Basis.SOURCE if other.thread.main or on_a_child or has_the_code else None
