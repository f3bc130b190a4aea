"""An event, condition, barrier or future is never signalled."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.objects import number
from hangdoctor.analyze.waits.types import Op
from hangdoctor.findings.hangs import at, created_at, finding, lines_calling
from hangdoctor.findings.open_waits import SIGNALS, deepest_open_wait, error_fixes, failures, lacks_history, whereabouts
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import fate, resource, who
from hangdoctor.model.report import Finding, Fix, Location


def match(graph: WaitGraph) -> Finding | None:
    node = deepest_open_wait(graph)
    if node is None or node.kind not in SIGNALS:
        return None
    name, noun = node.wait.name, node.wait.noun
    cause, cause_at = whereabouts(graph, node, "sender")
    sent_at = next(iter(lines_calling(graph, name, "set", "set_result", "notify", "notify_all", "release")), None)
    summary = f"{resource(node)} is never signalled."
    if noun == "barrier":
        arrived = sum(other.wait.key == node.wait.key and other.kind is node.kind for other in graph.index.live)
        blockers = number(node.wait.value, "parties")
        summary = f"{resource(node)} waits for parties that never come."
        if blockers and node.wait.key:
            cause, cause_at = f"{arrived} of {blockers} parties have arrived", created_at(graph, node)
        fixes = [Fix("size the barrier by the workers that really run, and make each reach it equally often.")]
        fixes.append(Fix("make a missing party an error:", f"{name or 'barrier'}.wait(timeout=60)"))
    elif node.kind is Op.EVENT_LOOP:
        summary = "every coroutine awaits something that nothing will deliver."
        fixes = [Fix("bound the await, to see which it is:", "await asyncio.wait_for(awaitable, timeout=60)")]
    elif node.kind is Op.FUTURE and any(
        other.kind is Op.FUTURE for other in graph.blockers(node) + graph.path_to(node)[:-1]
    ):
        summary = "a pool's task waits for another task, and no worker is free to run that."
        fixes = [Fix("do not wait for a future inside a task of the same pool; use a second pool for the inner tasks.")]
    elif noun == "condition":
        fixes = [_condition_fix(node, sent_at)]
    else:
        method = {"future": "set_result() or set_exception()", "semaphore": "release()"}.get(noun, "set()")
        fixes = [
            Fix(f"reach the {method}{at(sent_at)} on every path, early returns and errors too, with a `finally:`.")
        ]
    return finding(
        graph,
        RULE.name,
        node,
        summary,
        cause=cause,
        cause_at=cause_at,
        also=[sent_at, created_at(graph, node)],
        evidence=failures(graph, node) + _absentees(graph, node),
        fixes=[*error_fixes(graph, node), *fixes],
        guessed=lacks_history(node),
        unsure=node.kind is Op.EVENT_LOOP,
    )


def _condition_fix(node: Node, sent_at: Location | None) -> Fix:
    name, frame = node.wait.name or "condition", next(iter(node.user_frames), None)
    if node.wait.name and not sent_at:
        return Fix("nothing notifies this condition; do so wherever its state changes:", f"{name}.notify_all()")
    if frame and (frame.loops or "wait_for" in frame.source):
        return Fix("the awaited state never comes: check that another thread, and not this one, brings it about.")
    return Fix("a notify() before the wait() is lost, so wait for the state itself:", f"{name}.wait_for(predicate)")


def _absentees(graph: WaitGraph, node: Node) -> list[str]:
    gone = [other for other in graph.blockers(node) if other.gone and node.wait.noun == "barrier"]
    return [f"A party is gone: {who(graph, [other])} {fate(graph, other)}." for other in gone[:1]]


RULE = Rule(
    name="signal-never-sent",
    kind="hang",
    what="An event, condition, future or barrier waits for a party that ended or never comes.",
    why="These objects do not know who is meant to signal them. If that code returns early, swallows an exception or "
    "notifies before the wait begins, or a barrier counts more parties than there are, the waiter is never told.",
    recognised="The wait chain ends at such an object, and whoever has the code to signal it has ended or waits too.",
    references=(
        ("D-Wave client: a future that never fails", "https://github.com/dwavesystems/dwave-cloud-client/issues/469"),
        ("Khora: wait() hangs after a worker fault", "https://github.com/DeytaHQ/khora/issues/869"),
    ),
    match=match,
)
