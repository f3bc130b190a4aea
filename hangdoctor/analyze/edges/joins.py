"""Whom a thread waits for when it waits for threads or processes to end."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.candidates import Candidates
from hangdoctor.analyze.edges.queues import other_end
from hangdoctor.analyze.edges.types import Edge, edges_to
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.objects import number, variable
from hangdoctor.libraries.spec import Place
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import Op, Role


def joined_ident(node: Node) -> int | None:
    """Return the ident of the thread that a thread joins, if its object could be read."""
    return number(node.resource.value, "ident") or number(variable(node.frames, "self"), "ident")


def joined_threads(index: ThreadIndex, node: Node) -> list[Edge]:
    threads = index.threads(node.process)
    if ident := joined_ident(node):
        everyone = index.once(("idents", process_id(node.process)), lambda: _by_ident(index, node.process))
        return edges_to(node, everyone.under([ident])[:1], Basis.OWNER)
    others = [other for other in threads if other is not node and not other.idle]
    for place, role in ((Place.JOINS_REPLICAS, Role.REPLICA), (Place.FLUSHES_QUEUE, Role.FEEDER)):
        if find(node.frames, place):
            return edges_to(node, [other for other in others if other.role is role], Basis.REACHABLE)
    return edges_to(node, others, Basis.SOURCE)


def non_daemon_threads(index: ThreadIndex, node: Node) -> list[Edge]:
    daemon = {record.ident: record.daemon for record in node.process.thread_records if record.ended_at is None}
    others = [other for other in index.threads(node.process) if other is not node and not other.idle]
    return [
        Edge(node, other, Basis.RECORDED if other.thread.ident in daemon or len(others) == 1 else Basis.SOURCE)
        for other in others
        if not daemon.get(other.thread.ident or 0)
    ]


def joined_processes(index: ThreadIndex, node: Node) -> list[Edge]:
    call = node.thread.syscall
    pids = _polled_pids(node) or [(call and call.child) or number(node.resource.value, "pid") or 0]
    named = [child for pid in pids if (child := index.process(node.process, pid))]
    children = named or index.children(node.process)
    leaders = [leader for child in children for leader in index.leaders(child) if leader.role is not Role.HELPER]
    # Without a pid it waits for any child, unless it polls an object that could not be read.
    basis = Basis.SOURCE if node.op is not Op.PROCESS or (node.wait.polling and not named) else Basis.OWNER
    # `communicate()` also waits for the pipes, which a grandchild may keep open.
    return edges_to(node, [leader for leader in leaders if not leader.gone], basis) or other_end(index, node)


def _by_ident(index: ThreadIndex, process: Process) -> Candidates:
    nodes = (*index.threads(process), *index.left_behind(process), *index.ended_threads(process))
    return Candidates(nodes, lambda node: [node.thread.ident])


def _polled_pids(node: Node) -> list[int]:
    """Return every process that a polling loop asks about, one after another."""
    frame = next((frame for frame in node.user_frames if frame.loops), None)
    if frame is None or not node.wait.timed:
        return []
    lines = {call.line for call in frame.loops[0].calls}
    return sorted({pid for use in frame.uses or () if use.via in lines and (pid := number(use.value, "pid"))})
