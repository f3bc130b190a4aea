"""What a report says about ranks when no rule names a cause."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.rank_timeouts import failed_ranks
from hangdoctor.findings.wording import ranks
from hangdoctor.model.cluster import rank_list
from hangdoctor.model.report import Step


def whereabouts(graph: WaitGraph) -> tuple[Step, ...]:
    """Return who gave up in which collective, and who was not there, for a failure that has no known cause."""
    fallen = failed_ranks(graph)
    if not fallen:
        return ()
    first = fallen[0].collective
    number = "" if first.sequence is None else f" #{first.sequence}"
    # NCCL's status line names only the number.
    inside = [c.process for c in fallen if c.collective.sequence == first.sequence]
    inside += [p for p in graph.ranks.members if any(c.sequence == first.sequence for c in p.collectives if number)]
    inside = list({id(process): process for process in inside}.values())
    present = {process.rank for process in inside}
    size = max(max((p.world_size or 0, (p.rank or 0) + 1)) for p in (*graph.ranks.members, *inside))
    steps = [Step(0, f"{ranks(inside)} gave up in {fallen[0].call.label}{number}", graph.user_location(first.frames))]
    if None not in present and (missing := set(range(min(size, 1 << 16))) - present):
        steps.append(Step(1, f"{rank_list(missing)} did not report that collective: slow, stuck elsewhere, or dead"))
    return tuple(steps)


def next_steps(graph: WaitGraph) -> tuple[str, ...]:
    """Return what would settle a wait for ranks that the evidence does not cover."""
    if graph.snapshot.watch.verdict == "failed" and any(c.collective.timed_out for c in failed_ranks(graph)):
        return ("If the rank that is missing was only slow, raise `timeout=` in init_process_group().",)
    unseen = [rank for node in graph.ranks.waiters[:1] for rank in graph.ranks.group(node).unseen]
    if not unseen or graph.snapshot.origin != "run":
        return ()
    if graph.snapshot.machines[1:]:
        return (f"Look at the machine of {rank_list(unseen)}: it may be down, or cut off from the report folder.",)
    return (f"To see {rank_list(unseen)}, run hangdoctor on every machine with one shared --report-dir.",)
