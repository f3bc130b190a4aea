"""Sets aside what a job got over: a long log is full of errors that were handled, and of earlier runs."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, field

from hangdoctor.ingest.records import Dump, Evidence, Notice, Trace
from hangdoctor.libraries.frames import is_at
from hangdoctor.libraries.registry import INTERRUPTS
from hangdoctor.libraries.spec import Place

# Lines of progress that show that the job went on: after an error that something caught, and after a death, which
# the batches already on their way outlast.
_AFTER_CAUGHT = 2
_AFTER_DEATH = 20


@dataclass
class Relevant:
    """The evidence that bears on how the job ended. Each trace is the last of its chain."""

    interrupts: list[Trace] = field(default_factory=list)
    crashes: list[Trace] = field(default_factory=list)
    # Threads and children that died while the job went on. They matter only if it then hung or failed.
    deaths: list[Trace] = field(default_factory=list)
    # Tracebacks that stop before their exception.
    cut: list[Trace] = field(default_factory=list)
    dumps: list[Dump] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    survived: int = 0

    @property
    def shows_trouble(self) -> bool:
        """Whether anything is left to explain."""
        notices = any(notice.kind != "detail" for notice in self.notices)
        return bool(self.interrupts or self.crashes or self.cut or self.dumps or notices)


def chain_of(trace: Trace, limit: int = 50) -> list[Trace]:
    """Return the exceptions that led to this one, oldest first, and itself."""
    links = [trace]
    while links[-1].context and len(links) < limit:
        links.append(links[-1].context)
    return links[::-1]


def is_interrupt(trace: Trace) -> bool:
    """Return whether the exception came from outside, so that its stack shows where the job stood."""
    kind = trace.type.rpartition(".")[2]
    return kind in INTERRUPTS or is_test_timeout(trace)


def is_test_timeout(trace: Trace) -> bool:
    """Return whether pytest-timeout raised the exception."""
    return trace.type.endswith("Failed") and bool(re.match(r"Timeout \(?>", trace.message))


def is_from_feeder(trace: Trace) -> bool:
    """Return whether a queue's feeder thread printed the traceback, as it does for an item that it drops."""
    return bool(trace.frames) and is_at(trace.frames[-1], Place.FEEDS_QUEUE)


def is_uncaught(trace: Trace) -> bool:
    """Return whether the exception rose to the top of a main thread."""
    return trace.heading == "top" or (not trace.heading and _starts_at_top(trace))


def _starts_at_top(trace: Trace) -> bool:
    return bool(trace.frames) and is_at(trace.frames[-1], Place.STARTS_PROGRAM)


def select(evidence: Evidence) -> Relevant:
    """Return the evidence that the job did not leave behind."""

    def went_on(item: Trace | Dump | Notice, lines: int, until: int | None = None) -> bool:
        progress = evidence.progress.get(item.writer.file, [])
        end = len(progress) if until is None else bisect_right(progress, until)
        finished = until is None and evidence.finished.get(item.writer.file, 0) > item.position
        return finished or end - bisect_right(progress, item.position) >= lines

    found = Relevant()
    inner = {link for trace in evidence.traces for link in (trace.context, trace.original) if link}
    traces = [trace for trace in evidence.traces if trace not in inner]
    for trace in traces:
        # A warning may just happen to be the last line before a crash.
        caught = trace.heading == "retried" and trace.frames and not _starts_at_top(trace)
        if trace.heading in ("logged", "retried") and not caught and not went_on(trace, _AFTER_CAUGHT):
            trace.heading = ""
    # Output that was buffered comes after a traceback, so only a later end shows that one belongs to an earlier run.
    last_end = {t.writer.file: t.position for t in traces if t.type and (is_uncaught(t) or is_interrupt(t))}
    exited = {notice.writer.file: notice.position for notice in evidence.notices if notice.kind == "echo"}
    for trace in traces:
        file = trace.writer.file
        if any(map(is_interrupt, chain_of(trace))):
            if not went_on(trace, _AFTER_DEATH, until=last_end.get(file, 0)):
                found.interrupts.append(trace)
        elif trace.heading == "ignored" or trace.type == "SystemExit":
            continue
        elif not trace.type:
            if trace.frames and not went_on(trace, _AFTER_CAUGHT):
                found.cut.append(trace)
        elif is_uncaught(trace):
            rerun = evidence.finished.get(file, 0) > trace.position > exited.get(file, 0)
            if rerun or went_on(trace, _AFTER_DEATH, until=last_end[file]):
                found.survived += 1
            else:
                found.crashes.append(trace)
        elif trace.heading in ("process", "thread") or is_from_feeder(trace):
            (found.deaths if went_on(trace, _AFTER_DEATH) else found.crashes).append(trace)
        elif chain_of(trace)[0].heading == "retried" or went_on(trace, _AFTER_CAUGHT):
            found.survived += 1
        else:
            found.crashes.append(trace)
    if found.interrupts:
        # Other cells and other tests are other jobs.
        found.crashes = [trace for trace in found.crashes if trace.heading != "top"]
    for dump in evidence.dumps:
        # A dump from outside may be pasted above the log; faulthandler's stands where it was taken.
        if dump.tool == "faulthandler" and went_on(dump, _AFTER_DEATH if dump.fatal else _AFTER_CAUGHT):
            found.survived += 1
        elif dump.threads or dump.fatal:
            found.dumps.append(dump)
    for notice in evidence.notices:
        if not went_on(notice, _AFTER_CAUGHT if notice.kind == "wait" else _AFTER_DEATH):
            found.notices.append(notice)
        elif notice.kind == "crash":
            found.survived += 1
    return found
