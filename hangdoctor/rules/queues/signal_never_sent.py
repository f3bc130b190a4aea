"""An event, condition, barrier or future is never signalled."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.findings.call_sites import lines_calling
from hangdoctor.findings.hangs import at, created_at, finding
from hangdoctor.findings.open_waits import deepest_open_wait, error_fixes, failures, library_finding, other_side
from hangdoctor.findings.ranks.unanswered import key_finding, rpc_finding
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import fate, resource, who
from hangdoctor.libraries.objects import number, variable
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.waits import Op, ResourceType, Role


def match(graph: WaitGraph) -> Finding | None:
    node = deepest_open_wait(graph)
    if node is None or not has(node.op, Trait.SIGNALLED):
        return None
    if node.resource.package:
        return library_finding(graph, RULE.name, node, "sender")
    name, kind = node.resource.label, node.resource.type
    cause, cause_at, basis = other_side(graph, node, "sender")
    sent_at = next(iter(lines_calling(graph, node, "set", "set_result", "notify", "notify_all", "release")), None)
    summary = f"{resource(node)} is never signalled."
    if kind is ResourceType.BARRIER:
        arrived = sum(other.resource.id == node.resource.id and other.op is node.op for other in graph.index.live)
        parties = number(node.resource.value, "parties")
        summary = f"{resource(node)} waits for parties that never come."
        if parties and node.resource.id:
            # The barrier's own count says it, whoever the absent ones are.
            basis = Basis.OWNER if node.process.probed else basis
            cause, cause_at = f"{arrived} of {parties} parties have arrived", created_at(graph, node)
        fixes = [Fix("size the barrier by the workers that really run, and make each reach it equally often.")]
        fixes.append(Fix("make a missing party an error:", f"{name or 'barrier'}.wait(timeout=60)"))
    elif node.op is Op.EVENT_LOOP:
        summary = "every coroutine awaits something that nothing will deliver."
        fixes = [Fix("bound the await, to see which it is:", "await asyncio.wait_for(awaitable, timeout=60)")]
    elif (
        node.role is Role.POOL_THREAD
        and node.op is Op.FUTURE
        and any(other.op is Op.FUTURE for other in graph.blockers(node) + graph.path_to(node)[:-1])
        # Where the pool's queue was read, `pool-exhausted` has ruled this out.
        and not variable(node.frames, "work_queue")
    ):
        summary = "a pool's task waits for another task, and no worker is free to run that."
        fixes = [Fix("do not wait for a future inside a task of the same pool; use a second pool for the inner tasks.")]
    elif kind is ResourceType.CONDITION:
        fixes = [_condition_fix(node, sent_at)]
    else:
        method = {Op.FUTURE: "set_result() or set_exception()", Op.SEMAPHORE: "release()"}.get(node.op, "set()")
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
        basis=Basis.GUESS if node.op is Op.EVENT_LOOP else basis,
    )


def match_between_ranks(graph: WaitGraph) -> Finding | None:
    """Match a key of torch's store that no rank sets, or a remote call that none answers."""
    return key_finding(graph, RULE.name) or rpc_finding(graph, RULE.name)


def match_in_library(graph: WaitGraph) -> Finding | None:
    """Match what is left of the waits inside a package: one in native code, or one that an entry declares."""
    for node in graph.waiting(Op.NATIVE, Op.SLEEP):
        if node.resource.package not in ("", "torch") and graph.is_root(node) and graph.snapshot.origin != "text":
            return library_finding(graph, RULE.name, node, "sender")
    return None


def _condition_fix(node: Node, sent_at: Location | None) -> Fix:
    name, frame = node.resource.label or "condition", next(iter(node.user_frames), None)
    if node.resource.label and not sent_at:
        return Fix("nothing notifies this condition; do so wherever its state changes:", f"{name}.notify_all()")
    if frame and (frame.loops or any(call.method == "wait_for" for call in frame.calls)):
        return Fix("the awaited state never comes: check that another thread, and not this one, brings it about.")
    return Fix("a notify() before the wait() is lost, so wait for the state itself:", f"{name}.wait_for(predicate)")


def _absentees(graph: WaitGraph, node: Node) -> list[str]:
    gone = [other for other in graph.blockers(node) if other.gone and node.resource.type is ResourceType.BARRIER]
    return [f"A party is gone: {who(graph, [other])} {fate(graph, other)}." for other in gone[:1]]


RULE = Rule(
    name="signal-never-sent",
    kind="hang",
    what="An event, condition, future or barrier waits for a party that ended or never comes.",
    why="These objects do not know who is meant to signal them. If that code returns early, swallows an exception or "
    "notifies before the wait begins, or a barrier counts more parties than there are, the waiter is never told.",
    recognised="The wait chain ends at such an object, and whoever has the code to signal it has ended or waits too. "
    "Between ranks, the same goes for a key of torch's store and for the answer to a remote call.",
    references=(
        ("D-Wave client: a future that never fails", "https://github.com/dwavesystems/dwave-cloud-client/issues/469"),
        ("Khora: wait() hangs after a worker fault", "https://github.com/DeytaHQ/khora/issues/869"),
    ),
    match=match,
    after_hang=(match_between_ranks, match_in_library),
)
