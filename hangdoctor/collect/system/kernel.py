"""The operating system's view of a process, as the collector needs it on any platform."""

from __future__ import annotations

from dataclasses import dataclass, field

from hangdoctor.model.history import Ending
from hangdoctor.model.snapshot import RunState, Syscall


@dataclass(frozen=True)
class Task:
    """One thread. The counts are totals since it started."""

    tid: int
    name: str = ""
    state: RunState = "unknown"
    syscall: Syscall | None = None
    cpu_s: float = 0.0
    queued_s: float = 0.0
    wakeups: int = 0
    read: int = 0
    written: int = 0
    # Whether it has started a process that is still there.
    has_children: bool = False
    # In a system call: its stack pointer and program counter.
    registers: tuple[int, int] | None = None


@dataclass(frozen=True)
class KernelView:
    pid: int
    parent: int | None
    command: tuple[str, ...]
    state: RunState
    started_at: float
    cwd: str = ""
    # The first is the main thread.
    tasks: list[Task] = field(default_factory=list)
    # What each descriptor refers to.
    targets: dict[int, str] = field(default_factory=dict)
    # The targets that are connections which it has accepted.
    accepted: frozenset[str] = frozenset()
    caught_signals: tuple[str, ...] = ()
    # Whether it ignores that signal, or its main thread blocks it.
    ignores_sigterm: bool = False
    # Whether it has made a timer with timer_create().
    has_timers: bool = False
    tracer: int | None = None
    ending: Ending | None = None
    command_id: int | None = None
    has_time_limit: bool = False
