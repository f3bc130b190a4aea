"""What happened when: starts, forks, deaths, exceptions and the stall."""

from __future__ import annotations

from collections.abc import Iterator

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import has_ended
from hangdoctor.findings.wording import error, who
from hangdoctor.model.report import Moment

MAX_MOMENTS = 200


def timeline(graph: WaitGraph) -> tuple[Moment, ...]:
    """Return the job's start and its latest moments, in order."""
    started_at = graph.snapshot.watch.started_at
    latest = sorted(_moments(graph), key=lambda moment: moment.at)[-MAX_MOMENTS:]
    return (Moment(started_at, "start", "the job started"), *latest) if started_at else tuple(latest)


def _moments(graph: WaitGraph) -> Iterator[Moment]:
    snapshot, watch = graph.snapshot, graph.snapshot.watch
    for process in snapshot.processes:
        nodes = graph.index.threads(process)
        name = who(graph, nodes[:1]) if nodes else f"process {process.pid}"
        began = process.fork.at if process.fork else process.started_at
        if began and graph.index.parent(process):
            yield Moment(began, "fork", f"{name} was {'forked' if process.fork else 'started'}")
        ending = process.ending if has_ended(process) else None
        if ending and (ending.signal or ending.status) and (at := ending.at or snapshot.taken_at):
            how = ending.signal or f"status {ending.status}"
            yield Moment(at, "death", f"{name} {'ended' if ending.at else 'was found to have ended'} with {how}")
        yield from (Moment(f.at, "exception", f"in {name}: {error(f)}") for f in process.failures if f.at)
    if snapshot.taken_at:
        if watch.stalled_s is not None and watch.verdict == "hang":
            yield Moment(snapshot.taken_at - watch.stalled_s, "stall", "progress stopped")
        yield Moment(snapshot.taken_at, "snapshot", "this snapshot was taken")
