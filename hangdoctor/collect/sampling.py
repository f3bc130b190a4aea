"""What the samplers of a running job share: a budget for stacks, and the source lines of those that they keep."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.stacks import pyspy
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.libraries.paths import is_probe_file
from hangdoctor.model.frames import Frame, SourceFile
from hangdoctor.model.snapshot import Snapshot

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.history import ProcessRecords
    from hangdoctor.source.cache import Sources

_EAGER_ROUNDS, _LATER_EVERY_S, _MOST_ROUNDS = 40, 30.0, 200
# Stacks are given up on after this many failures in a row.
_FAILURES = 5
_DEADLINE_S = 2.0

# Function, file and line, innermost first.
Stack = tuple[tuple[str, str, int], ...]


@dataclass
class Budget:
    """Allows a round of samples at each tick at first, then rarely, and in the end never."""

    rounds: int = 0
    spent_at: float = 0.0
    failures: int = 0

    def allows(self, now: float) -> bool:
        return self.rounds < _EAGER_ROUNDS or (self.rounds < _MOST_ROUNDS and now - self.spent_at >= _LATER_EVERY_S)

    def spend(self, now: float) -> None:
        self.rounds, self.spent_at = self.rounds + 1, now

    def threads(self, channel: Channel | None, pid: int) -> list[RawThread] | None:
        """Return a process's stacks without pausing it, from py-spy or else from the process itself."""
        if self.failures >= _FAILURES:
            return None
        try:
            threads: list[RawThread] | None = pyspy.dump(pid, _DEADLINE_S)
        except pyspy.NoStacks:
            from hangdoctor.collect.stacks.in_process import request_stacks

            handed_over = request_stacks(channel, [pid], with_questions=False).get(pid) if channel else None
            threads = handed_over.stacks if handed_over else None
        self.failures = self.failures + 1 if threads is None else 0
        return threads


def stack_of(thread: RawThread) -> Stack:
    """Return a thread's stack without the probe's frames."""
    return tuple((frame.function, frame.file, frame.line) for frame in thread.frames if not is_probe_file(frame.file))


def frames_of(stack: Stack) -> tuple[Frame, ...]:
    return tuple(Frame(function, file, line) for function, file, line in stack)


def job_sources(all_records: Sequence[ProcessRecords], user_packages: Sequence[str]) -> Sources:
    """Return a reader of source files that knows which of them are the user's."""
    from hangdoctor.collect.programs import read_clues
    from hangdoctor.source.cache import Sources

    sources = Sources(user_packages)
    sources.learn(read_clues([], all_records))
    return sources


def with_excerpts(snapshot: Snapshot, frames: Iterable[Frame], sources: Sources) -> Snapshot:
    """Return the snapshot with the lines around those of the frames that are the user's."""
    files = dict(snapshot.sources)
    for path, file in sources.excerpts(frames).items():
        known = files.get(path, SourceFile(calls=file.calls))
        files[path] = replace(known, lines=dict(sorted((file.lines | known.lines).items())))
    return replace(snapshot, sources=files)
