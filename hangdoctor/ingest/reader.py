"""Reads tracebacks, stack dumps and logs into a Snapshot."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import BinaryIO

from hangdoctor.ingest.encoding import utf8_blocks
from hangdoctor.ingest.frames import mark_libraries
from hangdoctor.ingest.parsers.dumps import DumpReader, read_json_dumps
from hangdoctor.ingest.parsers.log_messages import LogMessageReader
from hangdoctor.ingest.parsers.rich_tracebacks import BoxReader, NotebookReader, PytestReader
from hangdoctor.ingest.parsers.tracebacks import TracebackReader
from hangdoctor.ingest.prefilter import sift
from hangdoctor.ingest.prefixes import Line, Unwrapper, Writer
from hangdoctor.ingest.processes import ProcessSorter
from hangdoctor.ingest.records import Evidence
from hangdoctor.ingest.recovered import select
from hangdoctor.ingest.user_code import mark_user_code
from hangdoctor.ingest.verdict import judge
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.redact import printable

# In a log whose lines are numbered, each number looks like the prefix of another rank.
_MAX_WRITERS = 4096


class _Readers:
    """Offers each line of one writer to the readers in turn, until one takes it."""

    def __init__(self, evidence: Evidence) -> None:
        tracebacks = TracebackReader(evidence)
        listings = NotebookReader(tracebacks), BoxReader(tracebacks), PytestReader(tracebacks)
        self._stacks = (DumpReader(evidence), *listings, tracebacks)
        self._log_messages = LogMessageReader(evidence)

    def feed(self, line: Line) -> None:
        for reader in self._stacks:
            if reader.feed(line):
                return
        self._log_messages.feed(line)

    def close(self) -> None:
        for reader in self._stacks:
            reader.close()


def read_text(stream: BinaryIO, name: str, user_packages: Collection[str] = ()) -> Snapshot:
    """Return what one text shows of a job. Raise HangdoctorError if it is empty, binary or past a limit."""
    return read_texts([(stream, name)], user_packages)


def read_texts(texts: Iterable[tuple[BinaryIO, str]], user_packages: Collection[str] = ()) -> Snapshot:
    """Return what several texts of one job show together, such as a log for each rank."""
    evidence, unwrapper = Evidence(), Unwrapper()
    for file, (stream, name) in enumerate(texts):
        for passage in sift(utf8_blocks(stream, name, evidence.gaps), name, evidence.gaps):
            _read_passage(unwrapper.lines(passage, file), evidence, has_json=b'"owns_gil"' in passage)
    mark_libraries(evidence)
    mark_user_code(evidence, user_packages)
    relevant = select(evidence)
    sorter = ProcessSorter(relevant)
    verdict, gaps = judge(relevant, sorter.drafts)
    processes = sorter.processes()
    roots = [process for process in processes if process.parent is None]
    commands = (
        draft.command for draft, process in zip(sorter.drafts, processes, strict=True) if process.parent is None
    )
    return Snapshot(
        format=FORMAT,
        origin="text",
        command=next(filter(None, commands), ()),
        roots=tuple(process.pid for process in roots),
        processes=processes,
        watch=Watch(verdict=verdict),
        gaps=tuple(map(printable, dict.fromkeys([*gaps, *evidence.gaps]))),
    )


def _read_passage(lines: Iterable[Line], evidence: Evidence, has_json: bool) -> None:
    if has_json:
        lines = list(lines)
        read_json_dumps(lines, evidence)
        lines = (line for line in lines if '"owns_gil"' not in line.text)
    readers: dict[Writer, _Readers] = {}
    for line in lines:
        if line.writer not in readers:
            if len(readers) >= _MAX_WRITERS:
                readers.pop(next(reversed(readers))).close()
            readers[line.writer] = _Readers(evidence)
        readers[line.writer].feed(line)
    for each in readers.values():
        each.close()
