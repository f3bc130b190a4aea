"""The dead workers that may have caused a hang. Deaths that the job survived are left out."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, ops_with
from hangdoctor.model.waits import Op, Role

# With no evidence that ties a dead worker to the wait, it must have died about when the job stopped.
_COINCIDENCE_S = 3.0
_CRASH_LOOP_DEATHS = 3
# A crash loop may pause this long, or for as long as it has lasted.
_CRASH_LOOP_PAUSE_S = 5.0
# The stall is timed in ticks, and deaths by the clock.
_CLOCK_SLACK_S = 2.0


def missed_dead(graph: WaitGraph) -> list[tuple[Node, Node]]:
    """Return the dead, each with a thread that waits for it: those on the chain first, then the earliest."""
    found: dict[Node, Node] = {}
    for waiter in graph.chain:
        if graph.is_root(waiter) or (waiter.op in (Op.BATCH, Op.POOL) and not _others_are_stuck(graph, waiter)):
            found |= {dead: waiter for dead in graph.blockers(waiter) if dead.died}
    for dead, waiter_of_dead in graph.suspects.items():
        if waiter_of_dead in graph.chain and dead not in graph.chain and _is_plausible(graph, dead):
            found[dead] = waiter_of_dead
    for waiter in graph.waiting(*ops_with(Trait.OWNERLESS)):
        # Without the probe nothing shows whom a zombie served, whoever else holds the same pipe.
        lacks_history = not waiter.process.probed and graph.snapshot.origin != "text"
        if lacks_history and waiter.resource.shared and graph.is_root(waiter):
            candidates = [dead for dead in graph.index.sharers(waiter) if dead not in found]
            found |= {dead: waiter for dead in candidates if _is_plausible(graph, dead)}
    return sorted(found.items(), key=lambda pair: (pair[0] not in graph.chain, _ended_at(pair[0]) or 0))


def died_at_the_stall(graph: WaitGraph) -> list[Node]:
    """Return the threads and workers that an exception ended as the job stopped or later, the earliest first."""
    if graph.snapshot.watch.stalled_s is None:
        return []
    index, processes = graph.index, graph.snapshot.processes
    everyone = (node for process in processes for node in (*index.threads(process), *index.ended_threads(process)))
    dead = [node for node in everyone if node.failure and _ended_at(node) and _is_plausible(graph, node)]
    return sorted(dead, key=lambda node: _ended_at(node) or 0)


def died_as_it_stopped(graph: WaitGraph, dead: Node) -> bool:
    """Return whether a death came within moments of the job's last progress."""
    return abs((_ended_at(dead) or 0) - _stalled_at(graph)) <= _COINCIDENCE_S


def crashed_workers(graph: WaitGraph, node: Node) -> list[Node]:
    """Return the workers of a process that died since the job's last progress, if that is so many as to be a loop."""
    watch, now = graph.snapshot.watch, graph.snapshot.taken_at or 0.0
    since = now - watch.stalled_s - _CLOCK_SLACK_S if watch.stalled_s is not None else 0.0
    children = (other for child in graph.index.children(node.process) for other in graph.index.threads(child)[:1])
    dead = [other for other in children if other.died and (_ended_at(other) or now) >= since]
    dead = [other for other in dead if other.process.target or other.role is not Role.MAIN]
    if graph.snapshot.origin == "text":
        # Text has no times, but a pool's worker outlives any error in a task, so these died as they started.
        failed = [other for other in dead if other.role is Role.POOL_WORKER and other.failure]
        return failed if len(failed) >= _CRASH_LOOP_DEATHS else []
    if len(dead) < _CRASH_LOOP_DEATHS:
        return []
    first_start = min(other.process.started_at or now for other in dead)
    last_death = max(_ended_at(other) or now for other in dead)
    were_replaced = any((other.process.started_at or 0) > (_ended_at(dead[0]) or now) for other in dead)
    go_on = now - last_death <= max(last_death - first_start, _CRASH_LOOP_PAUSE_S)
    return dead if were_replaced and go_on else []


def _stalled_at(graph: WaitGraph) -> float:
    return (graph.snapshot.taken_at or 0) - (graph.snapshot.watch.stalled_s or 0)


def _ended_at(node: Node) -> float | None:
    return node.gone.at if node.gone else None


def _others_are_stuck(graph: WaitGraph, waiter: Node) -> bool:
    """While a live blocker is stuck on something of its own, an earlier death may well have been dealt with."""
    return any(not other.gone and other.op not in (Op.GET, Op.SIGNAL) for other in graph.blockers(waiter))


def _is_plausible(graph: WaitGraph, dead: Node) -> bool:
    process, gone, watch = dead.process, dead.gone, graph.snapshot.watch
    if not gone or not gone.abnormal:
        return False
    # Only the job's own workers count, not a helper program that failed. Without the probe, a zombie has just a name.
    python_zombie = not process.probed and process.state == "zombie" and "python" in "".join(process.command[:1])
    timely = gone.at is None or watch.stalled_s is None or gone.at >= _stalled_at(graph) - _COINCIDENCE_S
    return timely and bool(gone.what == "thread" or process.target or process.name or python_zombie)
