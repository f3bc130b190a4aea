"""What the rules for queues and signals share: these waits have no owner, so the cause is where the parties went."""

from __future__ import annotations

from hangdoctor.analyze.frames import function_of
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.primitives import ENDED_BY, waiting_frames
from hangdoctor.analyze.waits.types import Op
from hangdoctor.findings.hangs import alike, at, lines_calling, place, waits
from hangdoctor.findings.wording import doing, error, link, who
from hangdoctor.model.frames import SourceFile
from hangdoctor.model.report import Fix, Location

SIGNALS = (Op.SIGNAL, Op.FUTURE, Op.SEMAPHORE, Op.EVENT_LOOP)


def deepest_open_wait(graph: WaitGraph) -> Node | None:
    """Return the wait for an item or a signal that is farthest from the training thread and no victim of another."""
    roots = [node for node in graph.waiting(Op.GET, *SIGNALS) if graph.is_root(node) and not node.idle]
    if graph.snapshot.origin == "text":
        # Text often lacks the other side of a wait, and a library's own wait then says nothing.
        roots = [node for node in roots if (node.wait.name and len(graph.index.live) > 1) or _is_joined(graph, node)]
    # A party that has done its part and waits for more is not why the other waits.
    active = [node for node in roots if not _is_parked(graph, node)] or roots
    return max(active, key=lambda node: len(graph.path_to(node)), default=None)


def whereabouts(graph: WaitGraph, node: Node, party: str) -> tuple[str, Location | None]:
    """Return the last step of a chain: who should end a wait, and what they do instead."""
    blockers = [other for other in graph.blockers(node) if other is not node]
    if not blockers and graph.orphan:
        return f"{waits(graph, node)}, and its parent is gone", None
    if not blockers:
        known = graph.snapshot.origin == "run" or node in graph.deadlocked
        return f"{waits(graph, node)}, and {f'it has no {party}' if known else f'no {party} is in sight'}", None
    first = min(blockers, key=lambda other: (not other.failure, bool(other.gone)))
    ended = [other for other in blockers if other.gone and other.gone.what == "process"]
    if not first.gone:
        group = alike(graph, first)
    elif first in ended and not any(other.failure for other in ended):
        group = ended
    else:
        group = [first]
    text = f"{link(node, len(alike(graph, node)))} {who(graph, group)}, which {doing(graph, first, len(group))}"
    return text, place(graph, first)


def lacks_history(node: Node) -> bool:
    """Return whether the other side may have died without trace, which would be the deeper cause."""
    return not node.process.probed


def failures(graph: WaitGraph, node: Node) -> list[str]:
    """Return the exception that a party's pool kept to itself."""
    failed = (other.failure for other in graph.blockers(node) if other.failure)
    return [f"{error(failure)}{at(graph.user_location(failure.frames))}" for failure in failed][:1]


def error_fixes(graph: WaitGraph, node: Node) -> list[Fix]:
    """Return the fix for that exception, which comes before any for the wait."""
    failed = (other.failure for other in graph.blockers(node) if other.failure)
    return [Fix(f"fix or handle the {f.type}{at(graph.user_location(f.frames))}.") for f in failed][:1]


def _is_joined(graph: WaitGraph, node: Node) -> bool:
    """Return whether a dump, which has no source lines, shows the user's own wait with all others waiting too."""
    waiter, caller = graph.chain[node], node.frames[len(waiting_frames(node.frames)) :][:1]
    joins = (Op.THREAD, Op.PROCESS)
    blocked = all(other.idle or other.kind in (*joins, node.kind) for other in graph.index.live)
    return bool(waiter and waiter.kind in joins and caller and caller[0].user and blocked)


def _is_parked(graph: WaitGraph, node: Node) -> bool:
    waiter = graph.chain[node]
    if not waiter or not node.user_frames:
        return False
    if node.kind is Op.GET and waiter.kind in (Op.SIGNAL, Op.FUTURE):
        # A server that signals once for each request is idle, unless it is a sentinel that it has to answer.
        loops = [loop for frame in node.user_frames for loop in frame.loops[:1]]
        per_request = any(call.method in ENDED_BY[waiter.kind] for loop in loops for call in loop.calls)
        sentinel = any("None" in line.source for line in lines_calling(graph, node.wait.name, "put"))
        return per_request and not (sentinel and waiter.wait.noun == "event")
    if node.kind is not Op.SIGNAL or waiter.kind is not Op.GET:
        return False
    frame = node.user_frames[0]
    calls = graph.snapshot.sources.get(frame.file, SourceFile()).calls
    puts = [call for call in calls if call.function == function_of(frame) and "put" in call.method]
    return bool(puts) and not frame.loops and all(call.line < frame.line for call in puts)
