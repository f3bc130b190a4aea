"""Builds the finding for an exception or a death that a job failed of, or waits because of."""

from __future__ import annotations

import re
from collections.abc import Iterable

from hangdoctor.analyze.basis import Basis, confidence
from hangdoctor.analyze.failures import Incident
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import ended_process
from hangdoctor.findings import wording
from hangdoctor.findings.hangs import chain, distinct_lines
from hangdoctor.findings.rule import Rule
from hangdoctor.model.frames import Frame
from hangdoctor.model.report import Finding, Fix, Step
from hangdoctor.model.snapshot import Process

LOAD_IN_MAIN = Fix(
    "load in the main process once, which shows the error at its line:", "DataLoader(..., num_workers=0)"
)
_QUOTED = 160
# What torch puts between a worker's error and its own words for it.
_PASSED_ON = re.compile(r"^\w+: Caught \w+ in .{0,40}?\.(?: Original Traceback.*)? (?=\w+(?:Error: |Iteration))")


def crash_finding(
    graph: WaitGraph,
    incident: Incident,
    rule: Rule,
    basis: Basis,
    summary: str,
    evidence: Iterable[str],
    fixes: Iterable[Fix],
    first: Iterable[Frame] = (),
) -> Finding:
    """Return the finding. `first` are lines of the user's that matter more than where the error was raised."""
    process, noticed = incident.process, incident.noticed
    own = graph.user_location(incident.frames)
    started = graph.user_location((*process.started_from, *(process.fork.frames if process.fork else ())))
    steps = chain(graph, graph.path_to(incident.waiter)) if incident.waiter else []
    if noticed and noticed.failure:
        text = f"{process_name(graph, noticed.process)} ended with {noticed.failure.type}"
        steps = [Step(0, text, graph.user_location(noticed.frames))]
    origin = graph.user_location(incident.circumstances.frames)
    if not incident.failure or incident.failure.type:
        text = f"{'because ' if steps else ''}{_event(graph, incident)}"
        steps.append(Step(len(steps), text, own or (None if steps else started), cause=not origin))
    if origin:
        text = "the function is defined here" if incident.circumstances.attribute else "first raised here"
        steps.append(Step(len(steps), text, origin, cause=True))
    lines = [*map(graph.location, first), origin, own, *(step.location for step in reversed(steps)), started]
    # Under `run`, the error that ended the job stands right above the report.
    in_sight = graph.snapshot.origin == "run" and not noticed and not incident.waiter and _is_fatal(incident)
    quoted = () if in_sight or not incident.text else (_quoted(incident.text),)
    return Finding(
        rule.name,
        confidence([basis], is_final=True),
        summary,
        distinct_lines(lines),
        tuple(steps),
        (*quoted, *evidence),
        tuple(fixes),
    )


def process_name(graph: WaitGraph, process: Process) -> str:
    """Return what reports call a process, live or ended."""
    return wording.who(graph, graph.index.threads(process)[:1] or [ended_process(process)])


def _is_fatal(incident: Incident) -> bool:
    return incident.failure is not None and incident.failure.scope == "process"


def _event(graph: WaitGraph, incident: Incident) -> str:
    name, failure = process_name(graph, incident.process), incident.failure
    if failure is None:
        ending = incident.process.ending
        return (
            f"{name} was killed by {incident.signal}"
            if incident.signal
            else f"{name} exited with status {ending and ending.status}"
        )
    if failure.scope == "feeder":
        # Workers write to their parent's log, so text cannot say whose thread it was.
        return (
            "a queue's feeder thread dropped an item" if graph.snapshot.origin == "text" else f"{name} dropped an item"
        )
    if failure.scope == "thread":
        return f'thread "{failure.thread_name}" died of {failure.type}'
    if failure.scope == "process":
        return f"{name} ended with {failure.type}"
    return f"{name} raised {failure.type}"


def _quoted(text: str) -> str:
    text = _PASSED_ON.sub("", text.partition(" [caused by ")[0])
    return text if len(text) <= _QUOTED else f"{text[: _QUOTED - 1]}…"
