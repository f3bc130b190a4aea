"""What other rules' names mean between ranks: a dead network, a key never set, and jobs that failed while waiting."""

from __future__ import annotations

from msgspec.structs import replace

from hangdoctor.analyze.incidents import is_echo
from hangdoctor.analyze.job import Job
from hangdoctor.analyze.liveness import judge
from hangdoctor.analyze.nodes import Node, ended_process, revived
from hangdoctor.analyze.timeouts import casualties, is_knock_on
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.cluster import rank_list
from hangdoctor.model.report import Finding, Fix, Step
from hangdoctor.rules import (
    blocked_io,
    collective_mismatch,
    gpu_stall,
    rendezvous_wait,
    signal_never_sent,
    zombie_worker,
)
from hangdoctor.rules.findings import finding, waits
from hangdoctor.rules.phrases import error, fate, ranks, resource, who

_NETWORK = (
    Fix("check the network between the machines: links, firewall, and `ibstat` for InfiniBand."),
    Fix("name the interface that they share:", "NCCL_SOCKET_IFNAME=eth0 GLOO_SOCKET_IFNAME=eth0"),
)


def match_hang(job: Job) -> Finding | None:
    """Return the cause of a collective that every rank has entered."""
    for node in job.waiting(Kind.COLLECTIVE):
        entry, gathering = node.wait.collective, job.ranks.gathering(node)
        if not entry or gathering.absent or gathering.unseen or not node.process.world_size:
            continue
        if entry.operation == "store":
            fix = Fix("set the key on some rank before the others wait for it, and check its spelling.")
            return finding(
                job, signal_never_sent.RULE.name, node, "every rank waits for a key of the store.", fixes=[fix]
            )
        if entry.sequence is not None:
            return _in_transit(job, node, {waiter.process.node for waiter in gathering.waiters})
    return None


def before_timeout(job: Job) -> Job | None:
    """Return the job as it was last seen, if it stood idle until a collective's timeout ended it."""
    snapshot = job.snapshot
    if snapshot.origin == "text" or not any(process.threads for process in snapshot.processes):
        return None
    # NCCL's watchdog aborts the process, which leaves no exception.
    aborted = any(p.collectives and p.ending and p.ending.signal == "SIGABRT" for p in snapshot.processes)
    if not aborted and not any(casualty.collective.timed_out for casualty in casualties(job)):
        return None
    processes = tuple(revived(process) for process in snapshot.processes)
    stalled = Job(replace(snapshot, processes=processes, watch=replace(snapshot.watch, verdict="hang")))
    # A rank that was at work was only slow.
    return stalled if judge(stalled, prompts_are_held=False, with_proofs=False).state == "idle" else None


def match_crash(job: Job) -> Finding | None:
    """Return why ranks gave up on each other."""
    return _dead_rank(job) or collective_mismatch.match_timeouts(job) or rendezvous_wait.match_timeouts(job)


def whereabouts(job: Job) -> tuple[Step, ...]:
    """Return who gave up in which collective, and who was not there, for a failure that has no known cause."""
    fallen = casualties(job)
    if not fallen:
        return ()
    first = fallen[0].collective
    number = "" if first.sequence is None else f" #{first.sequence}"
    # NCCL's status line names only the number.
    inside = [c.process for c in fallen if c.collective.sequence == first.sequence]
    inside += [p for p in job.ranks.members if any(c.sequence == first.sequence for c in p.collectives if number)]
    inside = list({id(process): process for process in inside}.values())
    present = {process.rank for process in inside}
    size = max(max((p.world_size or 0, (p.rank or 0) + 1)) for p in (*job.ranks.members, *inside))
    steps = [Step(0, f"{ranks(inside)} gave up in {fallen[0].name}{number}", job.user_location(first.frames))]
    if None not in present and (missing := set(range(min(size, 1 << 16))) - present):
        steps.append(Step(1, f"{rank_list(missing)} did not report that collective: slow, stuck elsewhere, or dead"))
    return tuple(steps)


def next_steps(job: Job) -> tuple[str, ...]:
    """Return what would settle a wait for ranks that the evidence does not cover."""
    if job.snapshot.watch.verdict == "failed" and any(c.collective.timed_out for c in casualties(job)):
        return ("If the rank that is missing was only slow, raise `timeout=` in init_process_group().",)
    unseen = [rank for node in job.ranks.waiters[:1] for rank in job.ranks.gathering(node).unseen]
    if not unseen or job.snapshot.origin != "run":
        return ()
    if job.snapshot.machines[1:]:
        return (f"Look at the machine of {rank_list(unseen)}: it may be down, or cut off from the report folder.",)
    return (f"To see {rank_list(unseen)}, run hangdoctor on every machine with one shared --report-dir.",)


def _in_transit(job: Job, node: Node, machines: set[str]) -> Finding:
    summary = f"every rank has entered {resource(node)}, and its data does not arrive."
    if len(machines) == 1 and node.wait.collective and node.wait.collective.backend == "nccl":
        rule, evidence, fixes = gpu_stall.RULE.name, gpu_stall.devices(node), gpu_stall.PEER_TO_PEER
    else:
        spread = [f"The ranks are on {len(machines)} machines."] if len(machines) > 1 else []
        rule, evidence, fixes = blocked_io.RULE.name, spread, _NETWORK
    return finding(job, rule, node, summary, cause=waits(job, node), evidence=evidence, fixes=fixes)


def _dead_rank(job: Job) -> Finding | None:
    """Return the rank whose death the others' errors only echo."""
    fallen = [casualty for casualty in casualties(job) if not casualty.collective.timed_out]
    victims = {id(casualty.process) for casualty in casualties(job)}
    for process in job.ranks.members if fallen else ():
        dead = ended_process(process)
        failure, signal = dead.gone and dead.gone.failure, process.ending.signal if process.ending else ""
        own = not (is_echo(failure) or is_knock_on(failure)) if failure else signal not in ("", "SIGTERM", "SIGINT")
        if not own or id(process) in victims:
            continue
        name, victim = who(job, [dead]), fallen[0]
        steps = (
            Step(
                0,
                f"{ranks([c.process for c in fallen])} lost the connection in {victim.name}",
                job.user_location(victim.collective.frames),
            ),
            Step(1, f"because {name} {fate(job, dead)}", job.user_location(dead.frames), cause=True),
        )
        hint = error(failure) if failure else zombie_worker.SIGNAL_HINTS.get(signal, "")
        return Finding(
            zombie_worker.RULE.name,
            "likely",
            f"{name} died, and the other ranks' errors only follow from that.",
            tuple(step.location for step in reversed(steps) if step.location),
            steps,
            (hint,) if hint else (),
            (Fix("fix that rank's failure; the ranks that lost the connection are not at fault."),),
        )
    return None
