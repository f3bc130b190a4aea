"""What can be said of a process that py-spy cannot read and that does not answer: stopped, or with its GIL held."""

from __future__ import annotations

from msgspec.structs import replace

from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.model.snapshot import Process, Thread

# A thread that wants the GIL wakes every 5 ms to ask for it, and does little else.
_GIL_WAKEUPS_PER_S = 25
_COMPUTING_SHARE = 0.1


class LastSeen:
    """The threads of the previous sample."""

    def __init__(self) -> None:
        self._earlier: dict[int, tuple[Task, Thread]] = {}
        self._current: dict[int, tuple[Task, Thread]] = {}

    def begin(self) -> None:
        """Start a sample."""
        self._earlier, self._current = self._current, {}

    def keep(self, view: KernelView, threads: list[Thread]) -> None:
        by_tid = {thread.tid: thread for thread in threads}
        self._current |= {task.tid: (task, by_tid[task.tid]) for task in view.tasks if task.tid in by_tid}

    def stand_ins(self, view: KernelView, history: Process) -> list[Thread]:
        """Return each thread with its last stack if it has not run since, or else at the start of its function."""
        records = {record.tid: record for record in history.thread_records if record.ended_at is None}
        threads = []
        for task in view.tasks:
            before, thread = self._earlier.get(task.tid, (None, None))
            # Being stopped wakes a thread once.
            allowed = task.state in ("stopped", "traced", "frozen")
            if before and thread and task.wakeups - before.wakeups <= allowed and task.cpu_s - before.cpu_s < 0.005:
                threads.append(thread)
            elif record := records.get(task.tid):
                threads.append(Thread(record.frames, record.name, task.tid, record.ident))
        return threads


def with_gil(threads: list[Thread]) -> list[Thread]:
    """Return a silent process's threads, with those that ask for the GIL marked, and its holder if only one can be."""
    python = [thread for thread in threads if thread.main or thread.ident]
    waiters = [thread for thread in python if _asks_for_gil(thread)]
    others = [thread for thread in python if thread not in waiters and thread.activity]
    # The holder computes, or else is blocked in a native call that never let go.
    holders = [thread for thread in others if _computes(thread)] or [t for t in others if t.state == "sleeping"]
    return [replace(t, wants_gil=t in waiters, holds_gil=[t] == holders) for t in threads]


def _computes(thread: Thread) -> bool:
    activity = thread.activity
    return bool(activity and activity.cpu_s >= _COMPUTING_SHARE * activity.seconds)


def _asks_for_gil(thread: Thread) -> bool:
    activity = thread.activity
    return bool(activity and activity.wakeups >= _GIL_WAKEUPS_PER_S * activity.seconds)
