"""How long a job had stood still before anyone watched it, from what the kernel remembers."""

from __future__ import annotations

from hangdoctor.analyze.bystanders import computes, is_bystander
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.outside import is_parked
from hangdoctor.analyze.progress import is_the_jobs, working_chain
from hangdoctor.analyze.waits.types import Timeout
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.spec import Place
from hangdoctor.model.waits import Op, Role

# A loop that takes more CPU time than this at each turn does something besides waiting.
_CHECK_S = 0.0005


def still_seconds(graph: WaitGraph) -> float:
    """Return for how long nothing that could be the job's work has moved. What is not known has just moved."""
    chain = {node: None for node in working_chain(graph) if is_the_jobs(node)}
    # Without the probe the chain starts at the main thread, which may only keep the one that trains alive.
    others = [node for node in graph.index.live if node not in chain and _may_train(graph, node)]
    if is_parked(graph) or any(node.op is Op.ACCEPT for node in graph.starts):
        return 0.0
    if any(computes(graph, node) or (node.activity and node.activity.moved) for node in (*chain, *others)):
        return 0.0
    # A thread that only checks on another, as a DataLoader does every 5 s, stands still for as long as that one does.
    checking = {node for node in chain if _only_checks(node) and not chain.keys().isdisjoint(graph.blockers(node))}
    telling = [node for node in chain if node not in checking or node.op is Op.IO]
    return min(map(_still_seconds, (*telling, *others))) if telling else 0.0


def _may_train(graph: WaitGraph, node: Node) -> bool:
    if not (is_the_jobs(node) and node.user_frames):
        return False
    return not is_bystander(graph, node) or bool(find(node.frames, Place.LOADER))


def _only_checks(node: Node) -> bool:
    """Return whether a thread wakes from its wait only to go back to it."""
    activity = node.activity
    if node.role is Role.LAUNCHER or node.wait.timeout is Timeout.RETRIED:
        return True
    return bool(node.wait.timed and activity and activity.cpu_s < _CHECK_S * activity.wakeups)


def _still_seconds(node: Node) -> float:
    asleep_s = node.thread.asleep_s or 0.0
    connections = [file for file in node.wait.files if file.silent_s is not None]
    if node.op is not Op.IO or not connections:
        return asleep_s
    # A poll's timeout, a signal or a debugger wakes a thread that is none the less stuck. But a connection is also
    # silent while its owner does other things.
    awaits_answer = node.wait.untimed and any(file.unanswered for file in connections)
    is_stuck_on_it = awaits_answer or _only_checks(node)
    return max(asleep_s, min(file.silent_s or 0.0 for file in connections)) if is_stuck_on_it else asleep_s
