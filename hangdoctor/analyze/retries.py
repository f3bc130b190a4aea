"""The exception that a thread's loop keeps catching."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.model.history import Swallowed

# The stall is timed in ticks, and exceptions by the clock.
_CLOCK_SLACK_S = 2.0


def swallowed_by(graph: WaitGraph, node: Node) -> Swallowed | None:
    """Return what the probe recorded of a retry that keeps outcomes in futures, or else what was seen from outside."""
    now, stalled_s = graph.snapshot.taken_at or 0.0, graph.snapshot.watch.stalled_s or 0.0
    loops = {(frame.file, frame.function) for frame in node.frames if any(loop.catches for loop in frame.loops)}
    caught = [
        failure
        for failure in node.process.failures
        if failure.scope == "task" and failure.thread_ident == node.thread.ident
        if (failure.at or 0) >= now - stalled_s - _CLOCK_SLACK_S
        if any((frame.file, frame.function) in loops for frame in failure.frames[-1:])
    ]
    if not caught:
        return node.thread.swallowed
    last = caught[-1]
    alike = [failure for failure in caught if failure.type == last.type]
    return Swallowed(last.type, last.message, last.frames, len(alike), round(now - (alike[0].at or now), 1))


def fails_again_and_again(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread has caught several exceptions, and is not now stuck in the call that it retries."""
    swallowed = swallowed_by(graph, node)
    return bool(swallowed and swallowed.times > 1 and not node.wait.untimed)
