"""Keeps what a process's memory showed, which still holds at the next sample if none of its threads has woken."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from hangdoctor.collect.stacks.reader import Stacks
from hangdoctor.collect.system.kernel import KernelView
from hangdoctor.model.frames import Use
from hangdoctor.model.reach import Reach
from hangdoctor.model.snapshot import Process, Thread


@dataclass
class Contents:
    """All that is taken from one process's stacks and objects."""

    history: Process
    # Where the stacks came from, with only the first of them.
    stacks: Stacks
    python: str = ""
    threads: list[Thread] = field(default_factory=list)
    handlers: dict[str, Reach | None] = field(default_factory=dict)
    # The handle that each futex of one of Python's locks stands for.
    lock_handles: dict[int, int] = field(default_factory=dict)
    semaphores: dict[int, int] = field(default_factory=dict)
    # By pid, what its ended children used.
    children_uses: dict[int, tuple[Use, ...] | None] = field(default_factory=dict)
    gap: str = ""


class Circumstances(NamedTuple):
    """All that the contents of a process depend on. Its memory changes only when one of its threads runs."""

    started_at: float
    # Each thread's id, wake-ups and CPU time. None unless all sleep.
    sleepers: list[tuple[int, int, float]] | None
    history: Process
    ended_children: list[Process]

    @classmethod
    def of(cls, view: KernelView, history: Process, ended_children: list[Process]) -> Circumstances:
        """`view` must have the probe's thread too, and be older than the contents."""
        sleeps = all(task.state == "sleeping" and task.wakeups for task in view.tasks)
        sleepers = [(task.tid, task.wakeups, task.cpu_s) for task in view.tasks] if sleeps else None
        return cls(view.started_at, sleepers, history, ended_children)


class Unmoved:
    """The sleeping processes of the previous sample."""

    def __init__(self) -> None:
        self._earlier: dict[int, tuple[Circumstances, Contents]] = {}
        self._current: dict[int, tuple[Circumstances, Contents]] = {}

    def begin(self) -> None:
        """Start a sample."""
        self._earlier, self._current = self._current, {}

    def forget(self) -> None:
        self._earlier, self._current = {}, {}

    def keep(self, pid: int, circumstances: Circumstances, contents: Contents) -> None:
        if circumstances.sleepers and not contents.gap:
            self._current[pid] = circumstances, contents

    def find(self, pid: int, circumstances: Circumstances) -> Contents | None:
        before, contents = self._earlier.pop(pid, (None, None))
        return contents if before == circumstances else None
