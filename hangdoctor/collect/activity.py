"""Turns the totals of two samples into what each thread did between them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Activity, Counters, RunState

_MAX_REMEMBERED = 20_000
# Keep-alives and status polls move a few bytes too.
_SOCKET_BYTES_PER_S = 256
# A thread that wakes often queues for a core each time, which is not work. One that computes gets a share of a core.
_QUEUED_PER_CPU = 15
_RUNNING_SHARE = 0.5

Line = tuple[str, int]


class _Earlier(NamedTuple):
    task: Task
    counters: Counters
    lines: tuple[Line, ...]
    first_seen: frozenset[Line]


class ActivityMeter:
    """Remembers the previous sample, and the lines and file offsets seen since the last progress."""

    def __init__(self) -> None:
        self._earlier: dict[int, _Earlier] = {}
        self._current: dict[int, _Earlier] = {}
        self._taken_at: float | None = None
        self._seconds = 0.0
        self._seen: set[Line] = set()
        self._offsets: dict[str, int] = {}

    def forget(self) -> None:
        """Start over, after progress."""
        self._current, self._taken_at = {}, None
        self._seen.clear()
        self._offsets.clear()

    def begin(self, now: float) -> None:
        """Start a sample."""
        self._seconds = 0.0 if self._taken_at is None else now - self._taken_at
        self._earlier, self._current, self._taken_at = self._current, {}, now
        if len(self._offsets) > _MAX_REMEMBERED:
            self._offsets.clear()

    def growth(self, offsets: Iterable[tuple[str, int]]) -> dict[str, int]:
        """Return how far files and connections got beyond any earlier sample, so that a re-read does not count."""
        grown = {}
        for target, offset in offsets:
            is_socket = target.startswith("socket:")
            gain = offset - self._offsets.get(target, offset if is_socket else 0)
            if gain > (_SOCKET_BYTES_PER_S * self._seconds if is_socket else 0):
                grown[target] = gain
            self._offsets[target] = max(offset, self._offsets.get(target, 0))
        return grown

    def measure(
        self, view: KernelView, task: Task, counters: Counters, frames: tuple[Frame, ...], grown: dict[str, int]
    ) -> Activity | None:
        """Return a thread's activity, or None in the first sample."""
        lines = tuple((frame.file, frame.line) for frame in frames)
        first_seen = frozenset(lines) - self._seen if len(self._seen) < _MAX_REMEMBERED else frozenset()
        self._seen |= first_seen
        self._current[task.tid] = _Earlier(task, counters, lines, first_seen if self._seconds else frozenset())
        if not self._seconds:
            return None
        before = self._earlier.get(task.tid) or _Earlier(Task(task.tid), Counters(), (), frozenset())
        cpu_s = max(task.cpu_s - before.task.cpu_s, 0.0)
        return Activity(
            seconds=round(self._seconds, 3),
            cpu_s=round(cpu_s + min(max(task.queued_s - before.task.queued_s, 0.0), _QUEUED_PER_CPU * cpu_s), 4),
            wakeups=task.wakeups - before.task.wakeups,
            written=task.written - before.task.written,
            transferred=sum(gain for target, gain in grown.items() if _moves(view, task, before.task, target)),
            counted=Counters(
                **{
                    name: getattr(counters, name) - getattr(before.counters, name)
                    for name in counters.__struct_fields__
                }
            ),
            moved=lines != before.lines or task.tid not in self._earlier,
            # A spinning loop keeps showing rare lines for a long time, but none of them twice in a row.
            new_lines=not before.first_seen.isdisjoint(lines),
        )


def run_state(task: Task, activity: Activity | None) -> RunState:
    """Return a thread's state. Where the system tells none, one that used much of a core is running."""
    computed = activity is not None and activity.cpu_s >= _RUNNING_SHARE * activity.seconds
    return "running" if task.state == "unknown" and computed else task.state


def _moves(view: KernelView, task: Task, before: Task, target: str) -> bool:
    """Return whether this thread may be the one that moved a target. The kernel counts per process."""
    if not target.startswith("socket:"):
        return (task.read, task.written) != (before.read, before.written)
    calls = [call for call in (task.syscall, before.syscall) if call]
    return task.state == "running" or any(view.targets.get(fd) == target for call in calls for fd in call.fds)
