"""The exceptions and deaths that may have caused a job's failure or hang. Errors that it survived are left out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hangdoctor.analyze.deaths import missed_dead
from hangdoctor.analyze.edges.pools import workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, ops_with
from hangdoctor.libraries.frames import find, split_inherited
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Failure
from hangdoctor.model.resources import Circumstances
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import Op, Role

# Errors that only say that another process or thread has failed, or that an item never came.
_ECHO_TYPE = re.compile(
    r"Broken(?:Pipe|ProcessPool)|EOFError|Connection(?:Reset|Refused)|^Empty$|Timeout|ChildFailed|CalledProcess"
    r"|Process(?:Raised|Exited)|TerminatedWorker|SystemExit|KeyboardInterrupt|SignalException"
)
_ECHO_MESSAGE = re.compile(
    r"exited unexpectedly|killed by signal|DataLoader timed out|by peer|terminated with|pickle data was truncated"
    r"|Timed out waiting|abruptly died"
)
# How long a process may take to notice that another has died. A DataLoader looks every 5 s.
_NOTICE_S = 30.0
_SIGNALS = {135: "SIGBUS", 137: "SIGKILL"}
_AWAITING_OTHERS = ops_with(Trait.AWAITS_DELIVERY)


@dataclass(frozen=True, eq=False)
class Incident:
    """An exception, or without one a process's abnormal end."""

    process: Process
    failure: Failure | None = None
    # In a hang, the thread that waits because of it. In a crash, the process and the exception that it led to.
    waiter: Node | None = None
    noticed: Incident | None = None
    signal: str = ""

    @property
    def text(self) -> str:
        if not self.failure:
            return ""
        return ": ".join(filter(None, (self.failure.type, self.failure.message)))

    @property
    def frames(self) -> tuple[Frame, ...]:
        return split_inherited(self.failure.frames)[0] if self.failure else ()

    @property
    def circumstances(self) -> Circumstances:
        return (self.failure and self.failure.circumstances) or Circumstances()


def incidents(graph: WaitGraph) -> list[Incident]:
    """Return what the crash or the hang may go back to, nearest to its symptom first."""
    return list(_behind_hang(graph) if graph.snapshot.watch.verdict == "hang" else _behind_crash(graph))


def is_echo(failure: Failure) -> bool:
    """Return whether an exception only reports trouble elsewhere."""
    # A tensor is fetched from its sender, through a socket that goes away with it.
    fetching = failure.type == "FileNotFoundError" and bool(find(failure.frames, Place.FETCHES_DESCRIPTOR))
    return fetching or bool(_ECHO_TYPE.search(failure.type) or _ECHO_MESSAGE.search(failure.message))


def _behind_crash(graph: WaitGraph) -> Iterator[Incident]:
    snapshot = graph.snapshot
    tops = [process for process in snapshot.processes if not graph.index.parent(process)]
    pending: list[tuple[Process, Incident | None]] = [(process, None) for process in tops]
    for process, noticed in pending:
        if not _is_recent(process.ending.at if process.ending else None, _time_of(noticed) or snapshot.taken_at):
            continue
        fatal = next((failure for failure in reversed(process.failures) if failure.scope == "process"), None)
        own = Incident(process, fatal, noticed=noticed, signal="" if fatal else _signal(graph, process))
        if fatal or own.signal or (process.ending and process.ending.status):
            yield own
        if fatal and not is_echo(fatal):
            # Text holds no errors that the job went on from, and does not say which process wrote what.
            if snapshot.origin == "text":
                yield from (Incident(process, failure, noticed=own) for failure in process.failures if not failure.type)
                pending += [(child, own) for child in graph.index.children(process)]
            continue
        noticed = own if fatal else noticed
        for failure in reversed(process.failures):
            # An item that was dropped is missed only when a timeout says so, however much later.
            missed = failure.scope == "feeder" and noticed
            if failure is not fatal and (missed or _is_recent(failure.at, _time_of(noticed) or snapshot.taken_at)):
                yield Incident(process, failure, noticed=noticed)
        # The children of a process that was killed only die of its death.
        if not own.signal or snapshot.origin == "text":
            pending += [(child, noticed) for child in graph.index.children(process)]


def _time_of(incident: Incident | None) -> float | None:
    return incident.failure.at if incident and incident.failure else None


def _is_recent(at: float | None, end: float | None) -> bool:
    return at is None or end is None or at >= end - _NOTICE_S


def _signal(graph: WaitGraph, process: Process) -> str:
    if process.ending and (process.ending.signal or process.ending.status is not None):
        return process.ending.signal
    # Nobody in the job saw a topmost process end, but its signal is in the job's exit status.
    vanished = process.probed and not process.exiting and not graph.index.parent(process)
    return (
        _SIGNALS.get(graph.snapshot.watch.exit_status or 0, "")
        if vanished or process.pid in graph.snapshot.roots
        else ""
    )


def _behind_hang(graph: WaitGraph) -> Iterator[Incident]:
    waiters = [node for node in graph.waiting(*_AWAITING_OTHERS) if not node.idle and not node.gone]
    if graph.snapshot.origin == "text":
        # Text has no times and no identities, but holds no errors that the job went on from either.
        for waiter in [node for node in waiters if graph.is_root(node)][:1]:
            for process in graph.snapshot.processes:
                yield from (Incident(process, failure, waiter) for failure in process.failures)
        return
    for waiter in waiters:
        yield from _dropped_items(graph, waiter)
    for node, waiter_of_node in (graph.chain | dict(missed_dead(graph))).items():
        if node.gone and node.gone.abnormal:
            signal = _signal(graph, node.process) if node.gone.what == "process" else ""
            yield Incident(node.process, node.gone.failure, waiter_of_node, signal=signal)


def _dropped_items(graph: WaitGraph, waiter: Node) -> Iterator[Incident]:
    """Yield the items that a feeder thread lost on their way to a waiter."""
    if waiter.op is Op.BATCH:
        # Batches are handed over in order, so one that is lost stops the loader whatever its workers do.
        senders, key = workers(graph.index, waiter, Role.LOADER_WORKER), ""
    elif waiter.op in (Op.GET, Op.TASKS) and waiter.resource.shared and _nobody_works_for(graph, waiter):
        senders, key = graph.index.family(waiter.process), str(waiter.resource.id or "")
    else:
        return
    for sender in senders:
        for failure in sender.failures:
            if failure.scope == "feeder" and (not key or failure.resource == key):
                yield Incident(sender, failure, waiter)


def _nobody_works_for(graph: WaitGraph, waiter: Node) -> bool:
    """Return whether all who could still send are gone or wait for items themselves."""
    return all(node.gone or node.idle or node.op in _AWAITING_OTHERS for node in graph.reach([waiter]))
