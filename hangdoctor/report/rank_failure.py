"""What other rules' names mean between ranks: a dead network, a key never set, and jobs that failed while waiting."""

from __future__ import annotations

from msgspec.structs import replace

from hangdoctor.analyze.failures import is_echo
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node, ended_process, revived
from hangdoctor.analyze.progress import judge
from hangdoctor.analyze.rank_timeouts import failed_ranks, is_knock_on
from hangdoctor.analyze.waits.types import Op
from hangdoctor.findings.hangs import finding, waits
from hangdoctor.findings.wording import error, fate, ranks, resource, who
from hangdoctor.model.cluster import rank_list
from hangdoctor.model.report import Finding, Fix, Step
from hangdoctor.rules.distributed import collective_mismatch, gpu_stall, rendezvous_wait
from hangdoctor.rules.io import blocked_io
from hangdoctor.rules.queues import signal_never_sent
from hangdoctor.rules.workers import zombie_worker

_NETWORK = (
    Fix("check the network between the machines: links, firewall, and `ibstat` for InfiniBand."),
    Fix("name the interface that they share:", "NCCL_SOCKET_IFNAME=eth0 GLOO_SOCKET_IFNAME=eth0"),
)


def match_hang(graph: WaitGraph) -> Finding | None:
    """Return the cause of a collective that every rank has entered."""
    for node in graph.waiting(Op.COLLECTIVE):
        entry, group = node.wait.collective, graph.ranks.group(node)
        if not entry or group.absent or group.unseen or not node.process.world_size:
            continue
        if entry.operation == "store":
            fix = Fix("set the key on some rank before the others wait for it, and check its spelling.")
            return finding(
                graph, signal_never_sent.RULE.name, node, "every rank waits for a key of the store.", fixes=[fix]
            )
        if entry.sequence is not None:
            return _in_transit(graph, node, {waiter.process.node for waiter in group.waiters})
    return None


def before_timeout(graph: WaitGraph) -> WaitGraph | None:
    """Return the job as it was last seen, if it stood idle until a collective's timeout ended it."""
    snapshot = graph.snapshot
    if snapshot.origin == "text" or not any(process.threads for process in snapshot.processes):
        return None
    # NCCL's watchdog aborts the process, which leaves no exception.
    aborted = any(p.collectives and p.ending and p.ending.signal == "SIGABRT" for p in snapshot.processes)
    if not aborted and not any(failed_rank.collective.timed_out for failed_rank in failed_ranks(graph)):
        return None
    processes = tuple(revived(process) for process in snapshot.processes)
    stalled = WaitGraph(replace(snapshot, processes=processes, watch=replace(snapshot.watch, verdict="hang")))
    # A rank that was at work was only slow.
    return stalled if judge(stalled, prompts_are_held=False, with_proofs=False).state == "idle" else None


def match_crash(graph: WaitGraph) -> Finding | None:
    """Return why ranks gave up on each other."""
    return _dead_rank(graph) or collective_mismatch.match_timeouts(graph) or rendezvous_wait.match_timeouts(graph)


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
    steps = [Step(0, f"{ranks(inside)} gave up in {fallen[0].name}{number}", graph.user_location(first.frames))]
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


def _in_transit(graph: WaitGraph, node: Node, machines: set[str]) -> Finding:
    summary = f"every rank has entered {resource(node)}, and its data does not arrive."
    if len(machines) == 1 and node.wait.collective and node.wait.collective.backend == "nccl":
        rule, evidence, fixes = gpu_stall.RULE.name, gpu_stall.devices(node), gpu_stall.PEER_TO_PEER
    else:
        spread = [f"The ranks are on {len(machines)} machines."] if len(machines) > 1 else []
        rule, evidence, fixes = blocked_io.RULE.name, spread, _NETWORK
    return finding(graph, rule, node, summary, cause=waits(graph, node), evidence=evidence, fixes=fixes)


def _dead_rank(graph: WaitGraph) -> Finding | None:
    """Return the rank whose death the others' errors only echo."""
    fallen = [failed_rank for failed_rank in failed_ranks(graph) if not failed_rank.collective.timed_out]
    victims = {id(failed_rank.process) for failed_rank in failed_ranks(graph)}
    for process in graph.ranks.members if fallen else ():
        dead = ended_process(process)
        failure, signal = dead.gone and dead.gone.failure, process.ending.signal if process.ending else ""
        own = not (is_echo(failure) or is_knock_on(failure)) if failure else signal not in ("", "SIGTERM", "SIGINT")
        if not own or id(process) in victims:
            continue
        name, victim = who(graph, [dead]), fallen[0]
        steps = (
            Step(
                0,
                f"{ranks([c.process for c in fallen])} lost the connection in {victim.name}",
                graph.user_location(victim.collective.frames),
            ),
            Step(1, f"because {name} {fate(graph, dead)}", graph.user_location(dead.frames), cause=True),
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
