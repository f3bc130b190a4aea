"""How long a job had stood still before anyone watched it, from what the kernel remembers."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.progress import working_chain
from hangdoctor.model.waits import Op


def still_seconds(graph: WaitGraph) -> float:
    """Return for how long nothing on the wait chain has moved. What is not known counts as just having moved."""
    chain = [node for node in working_chain(graph) if not (node.gone or node.idle or node.process.outside)]
    # A thread that only checks on another, as a DataLoader does every 5 s, stands still for as long as that one does.
    telling = (node for node in chain if graph.is_root(node) or node.wait.untimed or node.op is Op.IO)
    return min(map(_still_seconds, telling), default=0.0)


def _still_seconds(node: Node) -> float:
    asleep_s = node.thread.asleep_s or 0.0
    connections = [file for file in node.wait.files if file.silent_s is not None]
    if node.op is not Op.IO or not connections:
        return asleep_s
    # A poll's timeout, a signal or a debugger wakes a thread that is none the less stuck. But a connection is also
    # silent while its owner does other things, so it counts only if an answer is due, or it keeps being asked.
    if not (any(file.unanswered for file in connections) or (node.activity and node.activity.repeats)):
        return asleep_s
    return max(asleep_s, min(file.silent_s or 0.0 for file in connections))
