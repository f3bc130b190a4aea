"""Sets aside what a job got over: a long log is full of errors that were handled, and of earlier runs."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, field

from hangdoctor.ingest.records import Dump, Evidence, LogMessage, Trace
from hangdoctor.libraries.frames import is_at
from hangdoctor.libraries.registry import INTERRUPTS
from hangdoctor.libraries.spec import Place

# How many lines of progress must follow an error to show that the job went on.
_AFTER_CAUGHT = 2
# More are needed after a worker's death, because batches that were already fetched are still trained on.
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
    log_messages: list[LogMessage] = field(default_factory=list)
    # How many errors and dumps were set aside.
    survived: int = 0

    @property
    def shows_trouble(self) -> bool:
        """Whether anything is left to explain."""
        reported = any(logged.kind != "detail" for logged in self.log_messages)
        return bool(self.interrupts or self.crashes or self.cut or self.dumps or reported)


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
    """Return the evidence that the job did not recover from."""
    found = Relevant()
    _sort_traces(evidence, found)
    if found.interrupts:
        # Other cells and other tests are other jobs.
        found.crashes = [trace for trace in found.crashes if trace.heading != "top"]
    for dump in evidence.dumps:
        # A dump from outside may be pasted above the log; faulthandler's stands where it was taken.
        if dump.tool == "faulthandler" and _went_on(evidence, dump, _AFTER_DEATH if dump.fatal else _AFTER_CAUGHT):
            found.survived += 1
        elif dump.threads or dump.fatal:
            found.dumps.append(dump)
    for logged in evidence.log_messages:
        if not _went_on(evidence, logged, _AFTER_CAUGHT if logged.kind == "wait" else _AFTER_DEATH):
            found.log_messages.append(logged)
        elif logged.kind == "crash":
            found.survived += 1
    return found


def _went_on(evidence: Evidence, item: Trace | Dump | LogMessage, lines: int, until: int | None = None) -> bool:
    """Return whether so many lines of progress follow an item. With no `until`, the job's finishing counts too."""
    file = item.writer.file
    if until is None and evidence.finished.get(file, 0) > item.position:
        return True
    progress = evidence.progress.get(file, [])
    end = len(progress) if until is None else bisect_right(progress, until)
    return end - bisect_right(progress, item.position) >= lines


def _last_of_chains(evidence: Evidence) -> list[Trace]:
    """Return the traces that no other one holds, without the headings that only happen to stand above them."""
    inner = {link for trace in evidence.traces for link in (trace.context, trace.original) if link}
    traces = [trace for trace in evidence.traces if trace not in inner]
    for trace in traces:
        # A warning may just happen to be the last line before a crash.
        caught = trace.heading == "retried" and trace.frames and not _starts_at_top(trace)
        if trace.heading in ("logged", "retried") and not caught and not _went_on(evidence, trace, _AFTER_CAUGHT):
            trace.heading = ""
    return traces


def _sort_traces(evidence: Evidence, found: Relevant) -> None:
    traces = _last_of_chains(evidence)
    # Buffered output comes after the traceback that ended a run, so progress counts only if another end follows it.
    last_end = {t.writer.file: t.position for t in traces if t.type and (is_uncaught(t) or is_interrupt(t))}
    exited = {logged.writer.file: logged.position for logged in evidence.log_messages if logged.kind == "aftermath"}
    for trace in traces:
        file = trace.writer.file
        if any(map(is_interrupt, chain_of(trace))):
            if not _went_on(evidence, trace, _AFTER_DEATH, until=last_end.get(file, 0)):
                found.interrupts.append(trace)
        elif trace.heading == "ignored" or trace.type == "SystemExit":
            continue
        elif not trace.type:
            if trace.frames and not _went_on(evidence, trace, _AFTER_CAUGHT):
                found.cut.append(trace)
        elif is_uncaught(trace):
            rerun = evidence.finished.get(file, 0) > trace.position > exited.get(file, 0)
            if rerun or _went_on(evidence, trace, _AFTER_DEATH, until=last_end[file]):
                found.survived += 1
            else:
                found.crashes.append(trace)
        elif trace.heading in ("process", "thread") or is_from_feeder(trace):
            (found.deaths if _went_on(evidence, trace, _AFTER_DEATH) else found.crashes).append(trace)
        elif chain_of(trace)[0].heading == "retried" or _went_on(evidence, trace, _AFTER_CAUGHT):
            found.survived += 1
        else:
            found.crashes.append(trace)
