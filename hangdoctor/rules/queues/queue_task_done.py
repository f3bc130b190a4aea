"""A queue's join() waits for a task_done() that was skipped."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.call_sites import lines_calling
from hangdoctor.findings.hangs import at, finding
from hangdoctor.findings.open_waits import library_finding, other_side
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.objects import number
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op


def match(graph: WaitGraph) -> Finding | None:
    node = next((node for node in graph.waiting(Op.TASKS) if graph.is_root(node) or _consumers_idle(graph, node)), None)
    if node is None:
        return None
    if node.resource.package:
        return library_finding(graph, RULE.name, node, "consumer")
    name = node.resource.label or "queue"
    done_at = next(iter(lines_calling(graph, node, "task_done")), None)
    unfinished, queued = number(node.resource.value, "unfinished"), number(node.resource.value, "size")
    cause, cause_at, basis = other_side(graph, node, "consumer")
    fixes = [
        Fix(
            f"reach the task_done(){at(done_at)} once for every get(), skipped items and the sentinel too:",
            f"try:\n    handle(item)\nfinally:\n    {name}.task_done()",
        )
    ]
    if queued:
        fixes.insert(0, Fix("keep a consumer running until the queue is empty, and put no more sentinels than it has."))
    return finding(
        graph,
        RULE.name,
        node,
        f"{name}.join() waits for a task_done() that will never come.",
        cause=cause,
        cause_at=cause_at,
        also=[done_at],
        evidence=[f"Items not marked done: {unfinished}, of which still queued: {queued or 0}." if unfinished else ""],
        fixes=fixes,
        basis=basis,
    )


def _consumers_idle(graph: WaitGraph, node: Node) -> bool:
    """Return whether the consumers all wait for more. No new item would make up for the call that was lost."""
    live = [other for other in graph.blockers(node) if not other.gone]
    return bool(live) and all(other.op is Op.GET and other.resource.id == node.resource.id for other in live)


RULE = Rule(
    name="queue-task-done",
    kind="hang",
    what="`Queue.join()` waits for a `task_done()` that will never come.",
    why="`join()` returns when `task_done()` has been called once for every `put()`. A `continue`, a `break` on the "
    "sentinel or a caught exception that skips the call leaves the count above zero for good.",
    recognised="A thread is in a queue's `join()`, and every consumer has ended or waits for a new item.",
    references=(("DeepFilterNet: call task_done() after get()", "https://github.com/Rikorose/DeepFilterNet/pull/245"),),
    match=match,
)
