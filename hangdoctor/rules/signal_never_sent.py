"""An event, condition, barrier or future is never signalled."""

from __future__ import annotations

from hangdoctor.analyze.job import Job
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.objects import number
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.rules.base import Rule
from hangdoctor.rules.findings import at, created_at, finding, lines_calling
from hangdoctor.rules.open_waits import SIGNALS, deepest_open_wait, error_fixes, failures, lacks_history, whereabouts
from hangdoctor.rules.phrases import fate, resource, who


def match(job: Job) -> Finding | None:
    node = deepest_open_wait(job)
    if node is None or node.kind not in SIGNALS:
        return None
    name, noun = node.wait.name, node.wait.noun
    cause, cause_at = whereabouts(job, node, "sender")
    sent_at = next(iter(lines_calling(job, name, "set", "set_result", "notify", "notify_all", "release")), None)
    summary = f"{resource(node)} is never signalled."
    if noun == "barrier":
        arrived = sum(other.wait.key == node.wait.key and other.kind is node.kind for other in job.census.live)
        parties = number(node.wait.value, "parties")
        summary = f"{resource(node)} waits for parties that never come."
        if parties and node.wait.key:
            cause, cause_at = f"{arrived} of {parties} parties have arrived", created_at(job, node)
        fixes = [Fix("size the barrier by the workers that really run, and make each reach it equally often.")]
        fixes.append(Fix("make a missing party an error:", f"{name or 'barrier'}.wait(timeout=60)"))
    elif node.kind is Kind.EVENT_LOOP:
        summary = "every coroutine awaits something that nothing will deliver."
        fixes = [Fix("bound the await, to see which it is:", "await asyncio.wait_for(awaitable, timeout=60)")]
    elif node.kind is Kind.FUTURE and any(
        other.kind is Kind.FUTURE for other in job.parties(node) + job.path_to(node)[:-1]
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
        job,
        RULE.name,
        node,
        summary,
        cause=cause,
        cause_at=cause_at,
        also=[sent_at, created_at(job, node)],
        evidence=failures(job, node) + _absentees(job, node),
        fixes=[*error_fixes(job, node), *fixes],
        guessed=lacks_history(node),
        unsure=node.kind is Kind.EVENT_LOOP,
    )


def _condition_fix(node: Node, sent_at: Location | None) -> Fix:
    name, frame = node.wait.name or "condition", next(iter(node.user_frames), None)
    if node.wait.name and not sent_at:
        return Fix("nothing notifies this condition; do so wherever its state changes:", f"{name}.notify_all()")
    if frame and (frame.loops or "wait_for" in frame.source):
        return Fix("the awaited state never comes: check that another thread, and not this one, brings it about.")
    return Fix("a notify() before the wait() is lost, so wait for the state itself:", f"{name}.wait_for(predicate)")


def _absentees(job: Job, node: Node) -> list[str]:
    gone = [other for other in job.parties(node) if other.gone and node.wait.noun == "barrier"]
    return [f"A party is gone: {who(job, [other])} {fate(job, other)}." for other in gone[:1]]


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
