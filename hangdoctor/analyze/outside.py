"""Waits that the job has left to something outside it, whose work cannot be seen. They count as work."""

from __future__ import annotations

from hangdoctor.analyze.edges.queues import far_end
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.index import process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.signals import ASKS_TO_END
from hangdoctor.analyze.waits.traits import TRAITS, Trait, has
from hangdoctor.libraries.registry import INERT_THREAD
from hangdoctor.model.waits import Op, ResourceType, Role

# Libraries give up after half an hour or so, which is no sleep to wait out.
LONGEST_TIMED_WAIT_S = 600.0


def is_left_to_outside(graph: WaitGraph, node: Node) -> bool:
    """Return whether there is positive evidence that another program, a signal or a timer is meant to end a wait."""
    if _is_shared_with_outsider(node):
        return True
    if not has(node.op, Trait.OWNERLESS) or node.wait.timed or node.idle:
        return False
    if _is_ended_by_handler(node) or (node in graph.starts and is_parked(graph) and _expects_to_be_stopped(node)):
        return True
    key = "served or called back", process_id(node.process), node.resource.proxied
    return not graph.blockers(node) and graph.index.once(
        key, lambda: _is_served_on_network(graph, node) or _may_be_called_back(graph, node)
    )


def peers_out_of_sight(graph: WaitGraph) -> tuple[set[str], set[int]]:
    """Return what the chain waits for on this machine and outside the job: sockets, and holders of a library's lock."""
    sockets, pids = set(), set()
    for node in graph.waiting(Op.IO, Op.EVENT_LOOP):
        peers = (file.peer for file in node.wait.files if file.peer)
        sockets |= {peer for peer in peers if not graph.index.holders_of(node.process, peer, writable=True)}
    for node in graph.waiting(Op.FILE_LOCK):
        holders = (lock.holder_pid for lock in node.process.file_locks if lock.contended or node.wait.owner)
        pids |= {pid for pid in holders if pid and not graph.index.process(node.process, pid)}
    return sockets, pids


def is_parked(graph: WaitGraph) -> bool:
    """Return whether a job that has never trained waits for nobody, as one does that only keeps its threads alive."""

    def parks(node: Node) -> bool:
        return node.op in (Op.SLEEP, Op.PAUSE) or node.resource.type is ResourceType.EVENT

    return all(parks(start) and not start.trains and not graph.blockers(start) for start in graph.starts)


def _expects_to_be_stopped(node: Node) -> bool:
    return not ASKS_TO_END.isdisjoint(node.process.handlers) or "KeyboardInterrupt" in node.catches


def _is_shared_with_outsider(node: Node) -> bool:
    """Return whether it waits on a multiprocessing object that a process outside the job has too, such as a parent."""
    own = {str(node.resource.id), *(end for file in node.wait.files for end in (file.target, file.peer))}
    is_multiprocessing = node.resource.value is not None and node.resource.shared and node.op is not Op.PROCESS
    # A connection to another program is I/O like any other.
    return is_multiprocessing and node.op is not Op.IO and not own.isdisjoint(node.process.shared_outside or ())


def _is_ended_by_handler(node: Node) -> bool:
    methods = TRAITS[node.op].ended_by
    return any(use.resource == str(far_end(node)) and use.call.method in methods for use in node.process.handler_uses)


def _is_served_on_network(graph: WaitGraph, node: Node) -> bool:
    """Return whether it waits on an object that a Manager offers to whoever connects."""
    processes = graph.index.family(node.process) if node.resource.proxied else [node.process]
    servers = (other for process in processes for other in graph.index.threads(process) if other.role is Role.MANAGER)
    return any(file.on_network for server in servers for file in server.wait.files if file.listening)


def _may_be_called_back(graph: WaitGraph, node: Node) -> bool:
    """Return whether a native thread of its process waits for one timer, after which it may call into Python."""
    for other in graph.index.threads(node.process):
        call, activity = other.thread.syscall, other.activity
        if other.role is Role.NATIVE and call and activity and not activity.repeats:
            sleeps = call.name == "sleep" and (call.remaining_s or 0) <= LONGEST_TIMED_WAIT_S
            # glibc runs the callback of a POSIX timer from a thread that waits for a signal.
            awaits_timer = call.name == "pause" and node.process.has_timers
            if awaits_timer or (sleeps and not INERT_THREAD.match(other.thread.os_name)):
                return True
    return False
