"""Which dead workers a hang goes back to. A death that the job has got over is not among them."""

from __future__ import annotations

from hangdoctor.analyze.job import OPEN_KINDS, Job
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.parties import in_reach
from hangdoctor.analyze.wait import Kind

# With no evidence that ties a dead worker to the wait, it must have died about when the job stopped.
_COINCIDENCE_S = 3.0


def missed_dead(job: Job) -> list[tuple[Node, Node]]:
    """Return the dead, each with a thread that waits for it: those on evidence first, and then the earliest."""
    found: dict[Node, Node] = {}
    for waiter in job.chain:
        if job.is_root(waiter) or (waiter.kind in (Kind.BATCH, Kind.POOL) and not _others_are_stuck(job, waiter)):
            found |= {dead: waiter for dead in job.parties(waiter) if dead.gone and dead.gone.abnormal}
    for dead, guesser in job.suspects.items():
        if guesser in job.chain and dead not in job.chain and _is_plausible(job, dead):
            found[dead] = guesser
    for waiter in job.waiting(*OPEN_KINDS):
        # Without the probe nothing shows whom a zombie served, whoever else holds the same pipe.
        if not waiter.process.probed and waiter.wait.shared and job.is_root(waiter) and job.snapshot.origin != "text":
            found |= {d: waiter for d in in_reach(job.census, waiter) if d not in found and _is_plausible(job, d)}
    return sorted(found.items(), key=lambda pair: (pair[0] not in job.chain, (pair[0].gone and pair[0].gone.at) or 0))


def _others_are_stuck(job: Job, waiter: Node) -> bool:
    """While a live party is stuck on something of its own, an earlier death may well have been dealt with."""
    return any(not other.gone and other.kind not in (Kind.GET, Kind.SIGNAL) for other in job.parties(waiter))


def _is_plausible(job: Job, dead: Node) -> bool:
    process, gone, watch = dead.process, dead.gone, job.snapshot.watch
    if not gone or not gone.abnormal:
        return False
    # Only the job's own workers count, not a helper program that failed. Without the probe, a zombie has just a name.
    python_zombie = not process.probed and process.state == "zombie" and "python" in "".join(process.command[:1])
    stalled_at = (job.snapshot.taken_at or 0) - (watch.stalled_s or 0)
    timely = gone.at is None or watch.stalled_s is None or gone.at >= stalled_at - _COINCIDENCE_S
    return timely and bool(gone.what == "thread" or process.target or process.name or python_zombie)
