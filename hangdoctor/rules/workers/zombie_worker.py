"""The job waits for a process or thread that has died."""

from __future__ import annotations

from hangdoctor.analyze.deaths import missed_dead
from hangdoctor.analyze.edges.blockers import workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.waits.types import Op
from hangdoctor.findings.hangs import alike, at, finding, place, started_at
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import error, fate, link, who
from hangdoctor.model.report import Finding, Fix

SIGNAL_HINTS = {
    "SIGKILL": "SIGKILL with no message usually comes from the out-of-memory killer; check `dmesg`.",
    "SIGSEGV": "To see the line of the crash, run again with PYTHONFAULTHANDLER=1.",
    "SIGABRT": "To see the line of the crash, run again with PYTHONFAULTHANDLER=1.",
    "SIGBUS": "SIGBUS often means that /dev/shm is full.",
}
_EXECUTOR_FIX = Fix(
    "use a pool that raises when a worker dies; multiprocessing.Pool never does:",
    "concurrent.futures.ProcessPoolExecutor(...)",
)


def match(graph: WaitGraph) -> Finding | None:
    return next((_finding(graph, dead, waiter) for dead, waiter in missed_dead(graph)), None) or _replaced_worker(graph)


def _replaced_worker(graph: WaitGraph) -> Finding | None:
    """Without the probe, a pool's dead worker shows only as an idle pool with a younger worker in it."""
    for waiter in graph.waiting(Op.POOL):
        births = sorted(worker.started_at or 0.0 for worker in workers(graph.index, waiter, Role.POOL_WORKER))
        if births and not waiter.process.probed and not graph.blockers(waiter) and waiter in graph.deadlocked:
            younger = births[-1] - births[0] > 0.02
            return finding(
                graph,
                RULE.name,
                waiter,
                "a pool's task is lost, as happens when the worker that has it dies.",
                cause="waits for a result, while every worker is idle",
                evidence=["One worker is younger than the others, so it replaced one that died." if younger else ""],
                fixes=[_EXECUTOR_FIX],
                unsure=not younger,
            )
    return None


def _finding(graph: WaitGraph, dead: Node, waiter: Node) -> Finding:
    failure = dead.failure
    signal = dead.process.ending.signal if dead.process.ending and dead.thread.main else ""
    failed_at = graph.user_location(dead.frames)
    name = who(graph, [dead])
    guessed = dead not in graph.chain
    fixes = [Fix(f"fix or handle the {failure.type}{at(failed_at)}.")] if failure else []
    if dead.role is Role.POOL_WORKER:
        fixes.append(_EXECUTOR_FIX)
    elif waiter.wait.noun == "pipe":
        fixes.append(
            Fix("close the child's end of the Pipe in the parent after start(), so that recv() raises EOFError.")
        )
    else:
        fixes.append(
            Fix("wait with a timeout, and check the worker's is_alive() each time, so that a death is an error.")
        )
    return finding(
        graph,
        RULE.name,
        waiter,
        f"{name} {fate(graph, dead)}, and the job still waits for it.",
        cause=f"{'may be waiting for' if guessed else link(waiter, len(alike(graph, waiter)))} {name}, which is dead",
        cause_at=place(graph, dead),
        also=[started_at(graph, dead)],
        evidence=[error(failure) if failure else SIGNAL_HINTS.get(signal, "")],
        fixes=fixes,
        guessed=guessed,
    )


RULE = Rule(
    name="zombie-worker",
    kind="hang",
    what="A worker process or thread died, and others still wait for it.",
    why="Queues, pipes, events and `multiprocessing.Pool` do not notice that the other side has gone. After a crash, a "
    "kill or an uncaught exception, whoever waits for the worker's result waits for ever.",
    recognised="A party that a wait depends on ended by a signal, a failing status or an exception. The probe records "
    "how children and threads end and who used which queue; without it, a zombie still shows its status.\n\n"
    "A DataLoader notices by itself and raises an error. The report then says how its worker died or, after a "
    "`timeout=`, what the worker was doing.",
    references=(
        ("CPython: Pool is stuck when a child is killed", "https://github.com/python/cpython/issues/96062"),
        ("Triage: a hang when the OS kills a worker", "https://github.com/dssg/triage/issues/501"),
    ),
    match=match,
)
