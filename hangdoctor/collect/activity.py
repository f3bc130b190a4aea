"""Turns the totals of two samples into what each thread did between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple

from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.collect.transfers import Transfers
from hangdoctor.libraries.frames import is_at
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Activity, Counters, RunState

_MAX_REMEMBERED = 20_000
# A thread that wakes often queues for a core each time, which is not work. One that computes gets a share of a core.
_QUEUED_PER_CPU = 15
_RUNNING_SHARE = 0.5

Line = tuple[str, int]


class _Earlier(NamedTuple):
    task: Task
    counters: Counters
    lines: tuple[Line, ...]
    first_seen: frozenset[Line] = frozenset()
    # The stacks at which it was found in a timed wait during this stall, with its count of wake-ups then.
    timed_waits: Mapping[tuple[Line, ...], int] = MappingProxyType({})
    repeats: bool = False
    # Its count of wake-ups when it was first sampled in this stall, and when that was.
    first: tuple[int, float] | None = None


class ActivityMeter:
    """Remembers the previous sample, and the lines and file offsets seen since the last progress."""

    def __init__(self) -> None:
        self._earlier: dict[int, _Earlier] = {}
        self._current: dict[int, _Earlier] = {}
        self._taken_at: float | None = None
        self._seconds = 0.0
        self._seen: set[Line] = set()
        self._transfers = Transfers()
        self._moved: Mapping[int, int] = {}
        self._imports = _Imports()

    def forget(self) -> None:
        """Start over, after progress."""
        self._current, self._taken_at = {}, None
        self._seen.clear()
        self._transfers.forget()
        self._imports = _Imports()

    def begin(self, now: float) -> None:
        """Start a sample."""
        self._seconds = 0.0 if self._taken_at is None else now - self._taken_at
        self._earlier, self._current, self._taken_at = self._current, {}, now
        self._imports.begin()

    def note_offsets(self, offsets: Iterable[tuple[KernelView, str, int]]) -> None:
        """Take how far each file and connection of each process has got, before any thread is measured."""
        earlier = {tid: known.task for tid, known in self._earlier.items()}
        self._moved = self._transfers.measure(offsets, earlier, self._seconds)

    def measure(self, view: KernelView, task: Task, counters: Counters, frames: tuple[Frame, ...]) -> Activity | None:
        """Return a thread's activity, or None in the first sample."""
        lines = tuple((frame.file, frame.line) for frame in frames)
        first_seen = frozenset(lines) - self._seen if len(self._seen) < _MAX_REMEMBERED else frozenset()
        self._seen |= first_seen
        before = self._earlier.get(task.tid) or _Earlier(Task(task.tid), Counters(), ())
        timed_waits, repeats = before.timed_waits, before.repeats
        if task.syscall and task.syscall.timed and task.syscall.futex != "gil":
            repeats = repeats or task.wakeups > timed_waits.get(lines, task.wakeups)
            timed_waits = timed_waits if repeats else {lines: task.wakeups, **timed_waits}
        first_seen = first_seen if self._seconds else frozenset()
        now = self._taken_at or 0.0
        first = before.first or (task.wakeups, now)
        self._current[task.tid] = _Earlier(task, counters, lines, first_seen, timed_waits, repeats, first)
        imported = self._imports.advance(view.pid, frames)
        if not self._seconds:
            return None
        earlier_call = before.task.syscall
        cpu_s = max(task.cpu_s - before.task.cpu_s, 0.0)
        return Activity(
            seconds=round(self._seconds, 3),
            cpu_s=round(cpu_s + min(max(task.queued_s - before.task.queued_s, 0.0), _QUEUED_PER_CPU * cpu_s), 4),
            wakeups=task.wakeups - before.task.wakeups,
            written=task.written - before.task.written,
            transferred=self._moved.get(task.tid, 0),
            presumed=self._transfers.presumed[task.tid],
            counted=Counters(
                **{
                    name: getattr(counters, name) - getattr(before.counters, name)
                    for name in counters.__struct_fields__
                }
            ),
            moved=lines != before.lines or task.tid not in self._earlier,
            # A spinning loop keeps showing rare lines for a long time, but none of them twice in a row.
            new_lines=not before.first_seen.isdisjoint(lines),
            answered=task.tid in self._transfers.answering,
            imported=imported,
            was_waiting=bool(earlier_call and (earlier_call.timed or earlier_call.futex in ("lock", "semaphore"))),
            repeats=repeats,
            in_stall=(task.wakeups - first[0], round(now - first[1], 1)) if task.wakeups > first[0] else None,
        )


class _Imports:
    """The lines of modules at which each process was found importing during this stall."""

    def __init__(self) -> None:
        self._earlier: dict[int, set[Line]] = {}
        self._current: dict[int, set[Line]] = {}
        # A process that takes the place of one that ended only does the same again.
        self._of_ended: set[Line] = set()

    def begin(self) -> None:
        for pid in self._earlier.keys() - self._current.keys():
            self._of_ended |= self._earlier[pid]
        self._earlier, self._current = self._current, {}

    def advance(self, pid: int, frames: tuple[Frame, ...]) -> bool:
        """Note a thread's stack, and return whether it is inside an import statement that is new to its process."""
        seen = self._current.setdefault(pid, self._earlier.get(pid, set()))
        pairs = pairwise(frames)
        lines = {(f.file, f.line) for inner, f in pairs if is_at(inner, Place.IMPORTS) and f.function == "<module>"}
        new = lines - seen - self._of_ended
        seen |= lines
        return bool(new)


def run_state(task: Task, activity: Activity | None) -> RunState:
    """Return a thread's state. Where the system tells none, one that used much of a core is running."""
    computed = activity is not None and activity.cpu_s >= _RUNNING_SHARE * activity.seconds
    return "running" if task.state == "unknown" and computed else task.state
