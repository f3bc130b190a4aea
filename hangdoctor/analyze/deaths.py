"""Which dead workers a hang goes back to. A death that the job has got over is not among them."""

from __future__ import annotations

from hangdoctor.analyze.edges.blockers import in_reach
from hangdoctor.analyze.graph import OPEN_KINDS, WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.waits.types import Op

# With no evidence that ties a dead worker to the wait, it must have died about when the job stopped.
_COINCIDENCE_S = 3.0
_CRASH_LOOP_DEATHS = 3


def missed_dead(graph: WaitGraph) -> list[tuple[Node, Node]]:
    """Return the dead, each with a thread that waits for it: those on evidence first, and then the earliest."""
    found: dict[Node, Node] = {}
    for waiter in graph.chain:
        if graph.is_root(waiter) or (waiter.kind in (Op.BATCH, Op.POOL) and not _others_are_stuck(graph, waiter)):
            found |= {dead: waiter for dead in graph.blockers(waiter) if dead.died}
    for dead, guesser in graph.suspects.items():
        if guesser in graph.chain and dead not in graph.chain and _is_plausible(graph, dead):
            found[dead] = guesser
    for waiter in graph.waiting(*OPEN_KINDS):
        # Without the probe nothing shows whom a zombie served, whoever else holds the same pipe.
        if (
            not waiter.process.probed
            and waiter.wait.shared
            and graph.is_root(waiter)
            and graph.snapshot.origin != "text"
        ):
            found |= {d: waiter for d in in_reach(graph.index, waiter) if d not in found and _is_plausible(graph, d)}
    return sorted(found.items(), key=lambda pair: (pair[0] not in graph.chain, (pair[0].gone and pair[0].gone.at) or 0))


def crashed_workers(graph: WaitGraph, node: Node) -> list[Node]:
    """Return the workers of a process that died since the job's last progress, if that is so many as to be a loop."""
    watch, now = graph.snapshot.watch, graph.snapshot.taken_at or 0.0
    since = now - watch.stalled_s - 2 if watch.stalled_s is not None else 0.0
    ended = (other for child in graph.index.children(node.process) for other in graph.index.threads(child)[:1])
    dead = [o for o in ended if o.gone and o.gone.abnormal and (o.gone.at or now) >= since]
    dead = [other for other in dead if other.process.target or other.role is not Role.MAIN]
    if graph.snapshot.origin == "text":
        # Text has no times, but a pool's worker outlives any error in a task, so these died as they started.
        failed = [other for other in dead if other.role is Role.POOL_WORKER and other.failure]
        return failed if len(failed) >= _CRASH_LOOP_DEATHS else []
    last = max((other.gone.at or now for other in dead if other.gone), default=0.0)
    first = min((other.process.started_at or now for other in dead), default=now)
    # Deaths that have stopped, or that all come from one generation of workers, are no loop.
    reborn = any((o.process.started_at or 0) > (dead[0].gone.at or now) for o in dead if dead[0].gone)
    return dead if len(dead) >= _CRASH_LOOP_DEATHS and reborn and now - last <= max(last - first, 5) else []


def _others_are_stuck(graph: WaitGraph, waiter: Node) -> bool:
    """While a live party is stuck on something of its own, an earlier death may well have been dealt with."""
    return any(not other.gone and other.kind not in (Op.GET, Op.SIGNAL) for other in graph.blockers(waiter))


def _is_plausible(graph: WaitGraph, dead: Node) -> bool:
    process, gone, watch = dead.process, dead.gone, graph.snapshot.watch
    if not gone or not gone.abnormal:
        return False
    # Only the job's own workers count, not a helper program that failed. Without the probe, a zombie has just a name.
    python_zombie = not process.probed and process.state == "zombie" and "python" in "".join(process.command[:1])
    stalled_at = (graph.snapshot.taken_at or 0) - (watch.stalled_s or 0)
    timely = gone.at is None or watch.stalled_s is None or gone.at >= stalled_at - _COINCIDENCE_S
    return timely and bool(gone.what == "thread" or process.target or process.name or python_zombie)
