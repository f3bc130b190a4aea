"""Reads a process through psutil, for systems without procfs. It shows CPU time, but no thread's wait."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import psutil

from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.model.snapshot import FileLock, OpenFile, RunState, Syscall
from hangdoctor.model.waits import ResourceId
from hangdoctor.redact import printable
from hangdoctor.redact.commands import command_id, short_command

_STATES: dict[str, RunState] = {psutil.STATUS_STOPPED: "stopped", psutil.STATUS_ZOMBIE: "zombie"}
# psutil lets some of Windows's errors through as they are.
_REFUSALS = (psutil.Error, OSError)


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads of a process."""
    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except _REFUSALS:
        return 0.0


def read_process(process: psutil.Process, memory: Memory, stacks: Sequence[RawThread]) -> KernelView | None:
    """Return the system's view of a process, or None once it is gone. The stacks tell its main thread."""
    try:
        state, parent, started_at = _STATES.get(process.status(), "unknown"), process.ppid(), process.create_time()
    except _REFUSALS:
        return None
    words: list[str] = []
    cwd = ""
    with suppress(*_REFUSALS):
        words = process.cmdline()
        cwd = printable(process.cwd())
    tasks = [] if state == "zombie" else _tasks(process, state, stacks)
    if tasks and not stacks and _has_children(process):
        # A shell, or the launcher that stands for a virtual environment's python.exe.
        tasks[0] = replace(tasks[0], syscall=Syscall("wait", inferred=True))
    return KernelView(
        process.pid, parent, short_command(words), state, started_at, cwd, tasks, command_id=command_id(words)
    )


def file_offsets(view: KernelView) -> Iterator[tuple[str, int]]:
    return iter(())


def has_woken(pid: int, task: Task) -> bool:
    """No thread is ever known to sleep here, so none is known to wake."""
    return False


def holders_outside(targets: Collection[str], members: Collection[int]) -> list[int]:
    return []


def shared_outside(resources: Collection[ResourceId], members: Collection[int]) -> set[ResourceId]:
    """Other processes' handles cannot be listed, so any resource may be shared."""
    return set(resources)


def _has_children(process: psutil.Process) -> bool:
    with suppress(*_REFUSALS):
        return bool(process.children())
    return False


def _tasks(process: psutil.Process, state: RunState, stacks: Sequence[RawThread]) -> list[Task]:
    seconds: dict[int, float] = {}
    with suppress(*_REFUSALS):
        seconds = {thread.id: thread.user_time + thread.system_time for thread in process.threads()}
    tids = [raw.tid for raw in stacks if raw.tid]
    if not seconds or (tids and seconds.keys().isdisjoint(tids)):
        # macOS shows threads to root only, and not by id. Each then gets the process's time: in doubt, it works.
        seconds = dict.fromkeys(tids or [process.pid], cpu_seconds(process.pid))
    main = next((raw.tid for raw in stacks if raw.name == "MainThread"), None)
    return [Task(tid, state=state, cpu_s=seconds[tid]) for tid in sorted(seconds, key=lambda tid: tid != main)]


class Descriptors:
    """Knows of none: listing another process's handles can hang, and does not tell which a thread waits on."""

    def peer(self, target: str) -> str:
        return ""

    def polled(self, view: KernelView, fds: tuple[int, ...]) -> tuple[int, ...]:
        return fds

    def accepted(self, view: KernelView) -> frozenset[str]:
        return frozenset()

    def describe(self, view: KernelView, wanted: Collection[str]) -> dict[int, OpenFile]:
        return {}

    def offsets(self, view: KernelView) -> Iterator[tuple[str, int]]:
        return iter(())

    def contended_locks(self, view: KernelView) -> tuple[FileLock, ...]:
        return ()

    def file_locks(self, view: KernelView, paths: Collection[str]) -> tuple[FileLock, ...]:
        return ()
