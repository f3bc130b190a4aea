"""The Python stacks of a process whose threads all sleep, read from its memory in a fraction of py-spy's time.

Nothing is taken over from another process. Whatever is in doubt is left to py-spy.
"""

from __future__ import annotations

from contextlib import suppress

from hangdoctor.collect.cpython.code import CodeReader
from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.collect.gpu.driver import uses_cuda
from hangdoctor.collect.stacks.raw import MAX_FRAMES, RawFrame, RawThread
from hangdoctor.collect.system.cpu import scheduling
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.libraries.frames import is_standard_library


def resting_stacks(view: KernelView, all_tids: list[int], objects: HeapDescriber) -> list[RawThread]:
    """Return the stack of every Python thread in a view, or none at all. `all_tids` has the probe's thread too."""
    # Memory that changes while it is read can look like anything.
    with suppress(Exception):
        return _stacks(view, objects.code.states.idents(all_tids), objects)
    return []


def main_stack(view: KernelView, objects: HeapDescriber) -> list[RawThread]:
    """Return the stack of a process's main thread, or none if that ran meanwhile."""
    pid = view.pid
    with suppress(Exception):
        before = scheduling(pid, pid)
        stack = _stack(objects.code, pid, objects.code.states.idents(task.tid for task in view.tasks)[pid])
        if before and not before.running and scheduling(pid, pid) == before:
            return [stack]
    return []


def _stack(code: CodeReader, tid: int, ident: int) -> RawThread:
    live = code.frames(ident)
    if not 0 < len(live) <= MAX_FRAMES:
        raise Unreadable
    places = zip(live, code.lines(live), strict=True)
    frames = [RawFrame(own.code.name, own.code.file, line, own.variables, own) for own, line in places]
    return RawThread(ident, tid, "", False, frames)


def _stacks(view: KernelView, idents: dict[int, int], objects: HeapDescriber) -> list[RawThread]:
    code, tasks = objects.code, [task for task in view.tasks if task.tid in idents]
    if not all(map(_rests, tasks)):
        raise Unreadable
    threads = [_stack(code, task.tid, idents[task.tid]) for task in tasks]
    # Whether a thread keeps the GIL tells a wait for the device from any other. Python's own waits let go of it.
    if uses_cuda(view.targets.values()) and not all(is_standard_library(t.frames[0].file) for t in threads):
        raise Unreadable
    names = objects.thread_names(threads)
    return [RawThread(t.ident, t.tid, names.get(t.ident, ""), False, t.frames) for t in threads]


def _rests(task: Task) -> bool:
    """Only py-spy tells who has the GIL, which matters once a thread runs, asks for it or waits in native code."""
    call = task.syscall
    if task.state != "sleeping" or call is None or call.inferred:
        return False
    return call.name != "futex" or call.futex in ("lock", "semaphore")
