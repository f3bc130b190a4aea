"""Chooses the threads of a process whose native stacks are worth reading."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.native.unwind import Unwinder
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.libraries.frames import waiting_frames
from hangdoctor.libraries.native import library_objects
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Fork
from hangdoctor.model.snapshot import Thread

# The most stacks that are read of one process, and of one job in a sample.
_PER_PROCESS, _PER_SAMPLE = 32, 400

_PAGE = 4096

NativeStacks = dict[int, tuple[Frame, ...]]


class NativeReader:
    def __init__(self) -> None:
        self._unwinder, self._left = Unwinder(), _PER_SAMPLE

    def begin(self) -> None:
        """Start a sample."""
        self._left = _PER_SAMPLE

    def stacks(self, view: KernelView, memory: Memory, threads: Sequence[Thread]) -> NativeStacks:
        """Return by thread id the stacks of a Python process's blocked threads, less those in a known wait."""
        # Its libraries may lie on the mount that hangs.
        if not threads or any(task.state == "disk" for task in view.tasks):
            return {}
        python = {thread.tid: thread.frames for thread in threads}
        seen: Counter[object] = Counter()

        def rank(task: Task) -> tuple[int, bool]:
            """One thread of each pool comes before the second of any."""
            stack_pointer, counter = task.registers or (0, 0)
            # Stacks begin at the start of a page, so threads at the same place are equally far into one.
            sort = stack_pointer % _PAGE, counter
            seen[sort] += 1
            return seen[sort], task.tid not in python

        blocked = [task for task in view.tasks if task.syscall and task.syscall.futex != "gil"]
        unknown = [task for task in blocked if not waiting_frames(python.get(task.tid, ()))]
        return {task.tid: self._stack(memory, task.registers) for task in sorted(unknown, key=rank)[:_PER_PROCESS]}

    def with_left_behind(self, fork: Fork | None, memory: Memory, own: NativeStacks) -> Fork | None:
        """Add the stacks of the parent's native threads. The child has a copy of each, as it was at the fork."""
        if fork is None or not any(map(library_objects, own.values())):
            return fork
        threads = (replace(thread, native=self._stack(memory, thread.registers)) for thread in fork.native_threads)
        return replace(fork, native_threads=tuple(threads))

    def _stack(self, memory: Memory, registers: tuple[int, int] | None) -> tuple[Frame, ...]:
        if registers is None or self._left <= 0:
            return ()
        self._left -= 1
        return self._unwinder.stack(memory, *registers)
