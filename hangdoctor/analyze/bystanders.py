"""Whether a thread does anything that the job's wait may depend on. Monitoring and logging threads do not."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.polling import COMPUTING_SHARE, LOOP_DEPTH
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.libraries.frames import find, is_timer, waiting_frames
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Loop
from hangdoctor.model.waits import Op, Role

# A thread that wakes on a timer may compute this share of a core for its status line.
_MONITORING_SHARE = 0.5


def computes(graph: WaitGraph, node: Node, share: float = COMPUTING_SHARE) -> bool:
    if node in graph.spinning:
        return False
    if node.activity is None:
        return node.thread.state == "running"
    return node.activity.cpu_s >= share * node.activity.seconds


def innermost_loop(node: Node) -> Loop | None:
    """Return the loop that repeats a thread's wait: the user's nearest, or without user code, a library's."""
    callers = node.user_frames[:LOOP_DEPTH] or node.frames[len(waiting_frames(node.frames)) :]
    return next((frame.loops[0] for frame in callers if frame.loops), None)


def is_bystander(graph: WaitGraph, node: Node) -> bool:
    """Return whether nothing that a thread off the wait chain does now counts as work."""
    if node.role is Role.HELPER:
        return True
    if computes(graph, node, _MONITORING_SHARE) or _changes_what_is_watched(graph, node):
        return False
    return (
        node.is_plumbing
        or _is_periodic(graph, node)
        or _only_follows(graph, node)
        or _cannot_reach_the_wait(graph, node)
    )


def _is_periodic(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread repeats a timed wait."""
    activity, loop = node.activity, innermost_loop(node)
    endless = bool(loop and loop.open_ended)
    if is_timer(node.frames):
        return _was_started_by_timer(node)
    if node.thread.runs_on:
        return node.op is Op.SLEEP and endless
    if node.wait.timed:
        waits_again = endless or node.wait.polling or (node.op is Op.EVENT_LOOP and not node.thread.main)
    else:
        # It was caught between two waits.
        sleeps = loop and any(call.method in ("sleep", "wait") for call in loop.calls)
        if not (activity is None or activity.was_waiting):
            return False
        waits_again = endless and bool(sleeps)
    if waits_again or not (activity and activity.repeats):
        return waits_again
    # A loop of the user's that has an end may be what a wait is for, if that wait cannot be traced to anyone.
    return not (node.user_frames and loop and graph.index.once("waits blindly", lambda: _waits_blindly(graph)))


def _was_started_by_timer(node: Node) -> bool:
    records = (record for record in node.process.thread_records if record.ended_at is None)
    started_from = next((record.started_from for record in records if record.ident == node.thread.ident), ())
    # The job's own subclass of Thread has its own `run`, so this frame is a Timer's or that of a plain thread.
    timers = [record for record in node.process.thread_records if record.ended_at and record.target == "Timer.run"]
    return bool(timers and find(started_from, Place.RUNS_TIMER))


def _only_follows(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread keeps up with what others in the job give it. If that is work, they count themselves."""
    if computes(graph, node):
        return False
    from_the_job = node.op is Op.IO and any(
        graph.index.holders_of(node.process, file.peer, writable=True) for file in node.wait.files if file.peer
    )
    if from_the_job or (has(node.op, Trait.OWNERLESS) and node.wait.untimed and node.op is not Op.EVENT_LOOP):
        return True
    caught_between_items = node.op in (Op.RUNNING, Op.IO, Op.GIL) and node.activity and node.activity.was_waiting
    return bool(caught_between_items)


def _cannot_reach_the_wait(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread waits, and all that it can do afterwards leaves a deadlock as it is."""
    harmless = node.thread.reach is not None and all(start in graph.deadlocked for start in graph.starts)
    return harmless and node.wait.timed and not computes(graph, node)


def _waits_blindly(graph: WaitGraph) -> bool:
    """Return whether the chain ends at a wait whose object is not known, so that no edge could have been found."""
    roots = (node for node in graph.chain if not node.gone and not node.idle and graph.is_root(node))
    return any(node.resource.id is None or has(node.op, Trait.EXTERNAL) or not node.process.probed for node in roots)


def _changes_what_is_watched(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread assigns to a variable that a loop on the chain polls. Names may err towards waiting."""
    watched = graph.index.once("watched names", lambda: _watched_names(graph))
    return any(watched.intersection(frame.changes) for frame in node.user_frames)


def _watched_names(graph: WaitGraph) -> set[str]:
    pollers = [other for other in graph.waiting(Op.SLEEP) if other.wait.polling]
    return {name for poller in pollers if (loop := innermost_loop(poller)) for name in loop.watches}
