"""The few processes and threads of a hung job that are worth a closer look than a sample gives."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.waits import Op, Role

_MAX_FORKED, _MAX_LOOPING = 4, 2
# A library that ends a forked child on purpose raises one of these in it.
SELF_INFLICTED = ("SIGTERM", "SIGABRT")


def forked_suspects(graph: WaitGraph) -> set[int]:
    """Return the pids of the first forked children that are stuck, each at another line, and of one that was ended."""
    index = graph.index
    stuck = (node for node in graph.suspects if not node.gone and not node.idle and index.is_forked(node.process))
    lines = {tuple((f.file, f.line) for f in node.frames[:1]): node.process.pid for node in reversed(list(stuck))}
    children = (process for process in graph.snapshot.processes if process.fork and not process.terminated)
    ended = [child.pid for child in children if child.ending and child.ending.signal in SELF_INFLICTED]
    return {*list(lines.values())[-_MAX_FORKED:], *ended[:1]}


def looping_suspects(graph: WaitGraph) -> set[int]:
    """Return the ids of the first threads on the wait chain that go round a loop by themselves."""
    looping = (
        node
        for node in graph.chain
        if node.op in (Op.RUNNING, Op.GIL, Op.SLEEP, Op.IO, Op.EVENT_LOOP) and node.role is not Role.LAUNCHER
        if node.activity and (node.activity.wakeups or node.activity.cpu_s or node.op is Op.SLEEP)
        if any(frame.loops for frame in node.frames) and (graph.is_root(node) or not node.wait.polling)
    )
    return set([node.thread.tid for node in looping if node.thread.tid and not node.idle][:_MAX_LOOPING])
