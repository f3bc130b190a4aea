"""A DataLoader that gave up: `zombie-worker` for a worker that died, `slow-dataset` for one that was too slow."""

from __future__ import annotations

import re

from msgspec.structs import replace

from hangdoctor.analyze.failures import Incident, incidents
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import revived
from hangdoctor.analyze.roles import Role, process_role
from hangdoctor.findings import hangs, wording
from hangdoctor.findings.crashes import crash_finding
from hangdoctor.model.report import Finding, Fix, Step
from hangdoctor.model.snapshot import Process
from hangdoctor.rules.dataloader import slow_dataset
from hangdoctor.rules.workers.zombie_worker import RULE, SIGNAL_HINTS

_DEATH = re.compile(r"DataLoader worker \(pid(?:\(s\))? (\d{1,9})[\d, ]*\) (?:is killed by signal|exited unexpectedly)")
_SIGNAL = re.compile(r"is killed by signal: (\w[\w ]*)")
_SIGNAL_NAMES = {"Killed": "SIGKILL", "Segmentation fault": "SIGSEGV", "Aborted": "SIGABRT", "Terminated": "SIGTERM"}
_TIMEOUT = re.compile(r"DataLoader timed out after ([\d.]+) seconds")
_IN_MAIN = Fix("load in the main process once, which shows the error at its line:", "DataLoader(..., num_workers=0)")


def before_timeout(graph: WaitGraph) -> WaitGraph | None:
    """Return the job as it was last seen waiting, if a DataLoader's `timeout` ended it. That is a hang cut short."""
    snapshot = graph.snapshot
    if not any(process.threads for process in snapshot.processes) or not _timeout(graph):
        return None
    processes = tuple(map(revived, snapshot.processes))
    return WaitGraph(replace(snapshot, processes=processes, watch=replace(snapshot.watch, verdict="hang")))


def match(graph: WaitGraph) -> Finding | None:
    for incident in incidents(graph):
        if death := _DEATH.search(incident.text):
            return _death(graph, incident, int(death[1]))
        # A worker that dies while its tensor is fetched shows only as a broken connection.
        if incident.noticed and incident.signal not in ("", "SIGTERM") and _is_worker(incident.process):
            return _death(graph, incident.noticed, incident.process.pid)
    timeout = _timeout(graph)
    return _no_answer(graph, timeout) if timeout and graph.snapshot.origin != "text" else None


def _is_worker(process: Process) -> bool:
    return process_role(process) is Role.LOADER_WORKER


def _timeout(graph: WaitGraph) -> Incident | None:
    return next((incident for incident in incidents(graph) if _TIMEOUT.search(incident.text)), None)


def _death(graph: WaitGraph, incident: Incident, pid: int) -> Finding | None:
    worker = graph.index.process(incident.process, pid)
    ending = worker.ending if worker else None
    stated = _SIGNAL.search(incident.text)
    signal = (ending and ending.signal) or (_SIGNAL_NAMES.get(stated[1], stated[1]) if stated else "")
    if worker is None and graph.snapshot.origin == "text":
        # A worker's traceback has no pid.
        worker = next((p for p in graph.snapshot.processes if _is_worker(p) and p.ending), None)
    failure = next((f for f in worker.failures if f.scope == "process"), None) if worker else None
    fate = f"was killed by {signal}" if signal else f"died of {failure.type}" if failure else "ended"
    if not signal and not failure:
        if not (ending and ending.status is not None):
            # torch's own message has said as much.
            return None
        fate = f"exited with status {ending.status}"
    evidence = [SIGNAL_HINTS.get(signal, "")]
    last_seen = worker.threads[0].frames if worker and worker.threads else ()
    if place := graph.user_location(last_seen):
        evidence.insert(0, f"The worker was last seen{hangs.at(place)}: {place.source}")
    died = Incident(worker, failure, noticed=incident, signal=signal) if worker else incident
    summary = f"DataLoader worker {pid} {fate}, and the loader gave up."
    first = [frame for frame in last_seen if frame.user][:1]
    return crash_finding(graph, died, RULE, "likely", summary, filter(None, evidence), [_IN_MAIN], first)


def _no_answer(graph: WaitGraph, incident: Incident) -> Finding:
    seconds = next(iter(_TIMEOUT.findall(incident.text)))
    longer = Fix("if the worker is only slow, give it more time:", "DataLoader(..., timeout=600)")
    summary = f"no worker delivered the next batch within the loader's timeout of {seconds} s."
    stalled = before_timeout(graph)
    busy = [node for node in stalled.chain if node.role is Role.LOADER_WORKER] if stalled else []
    if not (stalled and busy):
        evidence = ["No worker was seen at work. With a longer timeout there is time to see what it does."]
        return crash_finding(graph, incident, slow_dataset.RULE, "possible", summary, evidence, [longer, _IN_MAIN])
    steps = hangs.chain(stalled, stalled.path_to(busy[0]))
    steps.append(Step(len(steps), hangs.waits(stalled, busy[0]), cause=True))
    places = tuple(step.location for step in reversed(steps) if step.location)
    return Finding(
        slow_dataset.RULE.name, "possible", summary, places, tuple(steps), wording.sample(stalled, busy[0]), (longer,)
    )
