"""The edges of the wait-for graph: for each operation, who should end the wait."""

from __future__ import annotations

from collections.abc import Callable

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges import joins, libraries, locks, pools, queues
from hangdoctor.analyze.edges.types import Edge, edges_to
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.autograd import hook_threads
from hangdoctor.model.waits import Op


def edges_from(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return the best edge to each thread, live or gone, that a wait is for. None where the evidence names nobody."""
    best: dict[Node, Edge] = {}
    found = _FINDERS[node.op](index, node) if node.op in _FINDERS else []
    if not any(not edge.blocker.gone and edge.basis > Basis.GUESS for edge in found) or node.resource.awaited == "slot":
        found = [*found, *libraries.library_partners(index, node)]
    for edge in found:
        if edge.blocker not in best or edge.basis > best[edge.blocker].basis:
            best[edge.blocker] = edge
    return list(best.values())


def _semaphore_holders(index: ThreadIndex, node: Node) -> list[Edge]:
    return locks.holders(index, node) or queues.users(index, node)


def _gil_holder(index: ThreadIndex, node: Node) -> list[Edge]:
    holders = [other for other in index.threads(node.process) if other.thread.holds_gil and other is not node]
    return edges_to(node, holders, Basis.OWNER)


def _hooks(index: ThreadIndex, node: Node) -> list[Edge]:
    return edges_to(node, hook_threads(index, node), Basis.OWNER)


def _file_lock_holder(index: ThreadIndex, node: Node) -> list[Edge]:
    """A mutex names its thread. The kernel's table names a process, and not which of its threads will let go."""
    if tid := node.wait.owner:
        same_machine = (other for other in index.live if other.process.node == node.process.node)
        return edges_to(node, [other for other in same_machine if other.thread.tid == tid], Basis.OWNER)
    pids = {lock.holder_pid for lock in node.process.file_locks}
    owners = [owner for pid in pids if (owner := index.process(node.process, pid))]
    threads = [other for owner in owners for other in index.threads(owner) if not other.idle and other is not node]
    return [Edge(node, other, Basis.OWNER if other.thread.main else Basis.SOURCE) for other in threads]


_FINDERS: dict[Op, Callable[[ThreadIndex, Node], list[Edge]]] = {
    Op.LOCK: locks.holders,
    Op.SEMAPHORE: _semaphore_holders,
    Op.GET: queues.queue_partners,
    Op.PUT: queues.queue_partners,
    Op.TASKS: queues.users,
    Op.SIGNAL: queues.users,
    Op.IO: queues.other_end,
    Op.FUTURE: pools.future_makers,
    Op.BATCH: pools.loader_workers,
    Op.POOL: pools.pool_workers,
    Op.EVENT_LOOP: pools.event_loop_work,
    Op.THREAD: joins.joined_threads,
    Op.ALL_THREADS: joins.non_daemon_threads,
    Op.PROCESS: joins.joined_processes,
    Op.BACKWARD: _hooks,
    Op.GIL: _gil_holder,
    Op.FILE_LOCK: _file_lock_holder,
}
