"""A thread that wakes for a moment between timed waits is now and then sampled while it queues for a core."""

from __future__ import annotations

from dataclasses import replace

from hangdoctor.collect.process_reader import Reading
from hangdoctor.collect.system.kernel import Task
from hangdoctor.model.frames import Frame

# Between two samples, such a thread has had less of a core than this.
_SHARE = 0.05

_Seen = tuple[Task, list[tuple[str, int]], tuple[Frame, ...]]


class Pollers:
    """Remembers the timed waits of the previous sample."""

    def __init__(self) -> None:
        self._earlier: dict[int, _Seen] = {}
        self._current: dict[int, _Seen] = {}
        self._at = self._seconds = 0.0

    def begin(self, now: float) -> None:
        """Start a sample."""
        self._earlier, self._current = self._current, {}
        self._seconds, self._at = now - self._at, now

    def correct(self, reading: Reading) -> None:
        """Put each such thread back in its wait, if it still stands at the same lines."""
        stacks = {thread.tid: thread.frames for thread in reading.contents.threads}
        tasks = [self._corrected(reading, task, stacks.get(task.tid, ())) for task in reading.view.tasks]
        reading.view = replace(reading.view, tasks=tasks)

    def _corrected(self, reading: Reading, task: Task, frames: tuple[Frame, ...]) -> Task:
        if task.state != "running" and not (task.syscall and task.syscall.timed and task.syscall.futex != "gil"):
            return task
        lines = [(frame.file, frame.line) for frame in frames]
        if task.state == "running":
            before, earlier_lines, native = self._earlier.get(task.tid, (None, None, ()))
            if before is None or lines != earlier_lines or task.wakeups <= before.wakeups:
                return task
            if task.cpu_s - before.cpu_s >= _SHARE * self._seconds:
                return task
            task, reading.native[task.tid] = replace(task, state="sleeping", syscall=before.syscall), native
        self._current[task.tid] = task, lines, reading.native.get(task.tid, ())
        return task
