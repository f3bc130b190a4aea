"""Every slot of a bounded pool is taken, and none will come back."""

from __future__ import annotations

import re
from collections import defaultdict

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.findings.hangs import at, distinct_lines, finding
from hangdoctor.findings.libraries import library_function, users_call
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import plural, who
from hangdoctor.libraries.frames import role_at
from hangdoctor.libraries.objects import number
from hangdoctor.model.frames import Value
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.waits import Op, Role

_ASSIGNED_CALL = re.compile(r"(\w+) = (await )?([\w.]+)\(")
_HOLDERS_SHOWN = 3


def match(graph: WaitGraph) -> Finding | None:
    return _of_slots(graph) or _of_threads(graph)


def _of_slots(graph: WaitGraph) -> Finding | None:
    waiters = [node for node in graph.chain if node.resource.awaited == "slot"]
    for node in waiters:
        # A holder that waits for a server, or works, will give its slot back when that ends.
        holders = [other for other in graph.blockers(node) if other not in waiters and not other.gone]
        if not any(other.op in (Op.IO, Op.RUNNING) or other.op is Op.LOCK for other in holders):
            return _slot_finding(graph, node)
    return None


def _slot_finding(graph: WaitGraph, node: Node) -> Finding:
    package, size = node.resource.package, number(node.resource.value, "maxsize")
    takers = _takers(graph, node)
    own = graph.user_location(node.frames)
    taken_at = distinct_lines(place for _, place in takers)
    if takers:
        named = "; ".join(f"{name}{at(place)}" for name, place in takers[:_HOLDERS_SHOWN])
        holders = f"They were taken by {named}{', and others' if takers[_HOLDERS_SHOWN:] else ''}."
    else:
        holders = f"No thread is using one now, so they are kept by what earlier calls of {package} returned."
    leak = taken_at[0] if taken_at else own
    assigned = _ASSIGNED_CALL.match(leak.source) if leak else None
    code = f"{'async ' if assigned[2] else ''}with {assigned[3]}(...) as {assigned[1]}:" if assigned else ""
    return finding(
        graph,
        RULE.name,
        node,
        f"{users_call(node)} waits for {node.resource.what or 'a free slot'} of {package}'s pool, and none comes back.",
        basis=Basis.SOURCE,
        cause=f"finds {f'all {size} slots' if size else 'every slot'} taken and not given back",
        cause_at=leak,
        also=taken_at,
        evidence=[holders, library_function(node)],
        fixes=[
            Fix(
                f"close or release what the call{at(leak)} returns on every path, skips and errors too"
                + (":" if code else "."),
                code,
            ),
            Fix("if several are needed at once, make the pool larger than that, and give its wait a timeout."),
        ],
    )


def _takers(graph: WaitGraph, node: Node) -> list[tuple[str, Location]]:
    """Return each thread that the probe saw take from the pool's queue, with its first line that did."""
    threads = (*graph.index.ended_threads(node.process), *graph.index.threads(node.process))
    by_ident = {other.thread.ident: other for other in threads}
    found = []
    for use in node.process.usages:
        place = graph.user_location(use.frames)
        if place and (use.resource, use.action) == (str(node.resource.id), "get") and use.thread_ident in by_ident:
            found.append((who(graph, [by_ident[use.thread_ident]]), place))
    return found


def _of_threads(graph: WaitGraph) -> Finding | None:
    pools: dict[tuple[str, int, int], list[Node]] = defaultdict(list)
    for node in graph.index.live:
        if node.role is Role.POOL_THREAD and (backlog := _backlog(node)):
            pools[node.process.node, node.process.pid, backlog.address].append(node)
    for threads in pools.values():
        first = next((node for node in graph.suspects if node in threads), None)
        is_full = first and number(_backlog(first), "size") and all(_waits_for_task(graph, node) for node in threads)
        if first and is_full and not all(map(_waits_for_other_future, threads)):
            return _thread_finding(graph, first, threads)
    return None


def _backlog(node: Node) -> Value | None:
    """Return the queue in which the tasks of a thread's pool wait for their turn."""
    values = next((frame.values for frame in node.frames if role_at(frame) is not None), {})
    return values.get("work_queue") or values.get("inqueue")


def _waits_for_task(graph: WaitGraph, node: Node) -> bool:
    """Return whether a pool's thread waits for a result that no running thread is working on."""
    is_in_library = bool(node.resource.package) and has(node.op, Trait.OWNERLESS) and not node.resource.awaited
    if node.idle or not (node.op in (Op.FUTURE, Op.POOL) or is_in_library):
        return False
    others = (other for other in graph.blockers(node) if not other.gone and not other.idle)
    return all(
        other.op is node.op or graph.wait_for_each_other(other, node) for other in others if other in graph.suspects
    )


def _waits_for_other_future(node: Node) -> bool:
    """Return whether a thread waits for one future, and that is seen not to be among its pool's tasks."""
    backlog, future = _backlog(node), node.resource.value
    queued = backlog.fields.get("futures") if backlog else None
    is_whole = isinstance(queued, tuple) and len(queued) == number(backlog, "size")
    return bool(
        node.op is Op.FUTURE and future and is_whole and isinstance(queued, tuple) and future.address not in queued
    )


def _thread_finding(graph: WaitGraph, node: Node, threads: list[Node]) -> Finding:
    backlog = _backlog(node)
    queued = backlog.fields.get("futures") if backlog else None
    is_queued = isinstance(queued, tuple) and node.resource.value and node.resource.value.address in queued
    creations = [made for made in node.process.creations if made.kind == "pool"]
    made_at = graph.user_location(creations[0].frames) if len(creations) == 1 else None
    inner = f"{users_call(node)}{at(graph.user_location(node.frames))}"
    hold = f"hold all {len(threads)} threads" if threads[1:] else "holds the only thread"
    return finding(
        graph,
        RULE.name,
        node,
        "every thread of a pool waits for tasks of the same pool, so none is free to run those.",
        basis=Basis.OWNER if is_queued else Basis.SOURCE,
        cause=f"{hold} of the pool, with {plural(number(backlog, 'size') or 0, 'task')} queued behind",
        cause_at=made_at,
        fixes=[
            Fix(f"run the inner tasks, for which {inner} waits, in the task's own thread or on a second pool."),
            Fix("submit the inner tasks from outside the pool; more threads only put the hang off."),
        ],
    )


RULE = Rule(
    name="pool-exhausted",
    kind="hang",
    what="Every slot of a bounded connection or thread pool is leaked, or held by those who wait.",
    why="A pool hands out a fixed number of connections or threads. A response or cursor that is never closed keeps "
    "its connection, and a task that waits for another task keeps its thread. Once all are gone, the next caller waits "
    "for ever.",
    recognised="A thread waits inside a library on a semaphore, on a bounded queue that it filled itself, or in a "
    "function that the library names like a pool's, and no holder is at work. The probe records who took from such a "
    "queue. Or every thread of an executor waits for a result while tasks are queued behind them.",
    references=(("xorq: nested tasks starve a shared pool", "https://github.com/xorq-labs/xorq/issues/2243"),),
    match=match,
)
