"""A reader waits on a queue or pipe that nobody feeds."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.findings.call_sites import lines_calling, sentinel_line
from hangdoctor.findings.hangs import at, finding
from hangdoctor.findings.open_waits import deepest_open_wait, error_fixes, failures, library_finding, other_side
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import resource
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.waits import Op, ResourceType, Role


def match(graph: WaitGraph) -> Finding | None:
    node = deepest_open_wait(graph)
    if node is None or node.op is not Op.GET:
        return None
    if node.resource.package:
        return library_finding(graph, RULE.name, node, "producer")
    cause, cause_at, basis = other_side(graph, node, "producer")
    fed_at = lines_calling(graph, node, "put", "put_nowait", "send")
    sentinel_at = sentinel_line(graph, node)
    all_gone = all(other.gone for other in graph.blockers(node))
    why = "nobody is left to feed it" if all_gone else "whoever should feed it is waiting too"
    return finding(
        graph,
        RULE.name,
        node,
        f"{resource(node)} is empty, and {why}.",
        cause=cause,
        cause_at=cause_at,
        also=[sentinel_at, *reversed(fed_at)],
        evidence=failures(graph, node),
        fixes=[*error_fixes(graph, node), _fix(graph, node, fed_at[-1] if fed_at else None, sentinel_at)],
        basis=basis,
    )


def _fix(graph: WaitGraph, node: Node, fed_at: Location | None, sentinel_at: Location | None) -> Fix:
    blockers, is_pipe = graph.blockers(node), node.resource.type is ResourceType.CONNECTION
    put = f"{node.resource.label or 'queue'}.{'send' if is_pipe else 'put'}"
    readers = [other for other in graph.index.live if other.op is Op.GET and other.resource.id == node.resource.id]
    if node.resource.type is ResourceType.PIPE:
        return Fix("close every write end of the pipe when done, inherited copies too, and flush after each write.")
    if any(not other.gone and other.op is Op.GET for other in blockers):
        rule = "every request needs exactly one reply" if is_pipe else f"pass on every item{at(fed_at)}, even a bad one"
        return Fix(f"each side waits for the other, so {rule}.")
    joined = any(has(other.op, Trait.JOINS) for other in blockers)
    if joined or (sentinel_at and (len(readers) > 1 or node.role is Role.LOADER_WORKER)):
        one_each = f"for _ in consumers:\n    {put}(None)"
        return Fix(f"send one sentinel per consumer{at(sentinel_at)}, before waiting for them:", one_each)
    if not sentinel_at and fed_at and not any(loop.open_ended for f in node.user_frames[:1] for loop in f.loops):
        return Fix(f"the reader expects more items than were sent: reach the call{at(fed_at)} on every path.")
    always = f"try:\n    ...\nfinally:\n    {put}(None)"
    return Fix("have each producer send a sentinel on every path, and read until all have come:", always)


RULE = Rule(
    name="queue-starvation",
    kind="hang",
    what="Consumers wait on an empty queue or pipe that nobody can feed.",
    why="A queue has no end-of-input. A consumer waits for ever if its sentinel was never sent or was taken by another "
    "consumer, if it expects more items than were made, or if stages wait for each other in a ring.",
    recognised="The wait chain ends at a `get()` or `recv()`, and everyone who has fed that queue, or has the code to, "
    "has ended normally or waits for the consumer.",
    references=(
        ("tensorQTL: a background generator's error", "https://github.com/broadinstitute/tensorqtl/issues/139"),
    ),
    match=match,
)
