"""Says what a sample could not see, and what would show it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import NamedTuple

from hangdoctor.collect.cpython.layouts import PYTHONS
from hangdoctor.collect.stacks.reader import Stacks
from hangdoctor.collect.system import ptrace_access
from hangdoctor.collect.system.kernel import KernelView

_SHOWN = 3
_SEE_CHECK = "`hangdoctor check` has the remedy"


class Visibility(NamedTuple):
    """What was read of one process, from which its gaps follow."""

    view: KernelView
    stacks: Stacks
    is_python: bool
    memory_refused: bool


def gaps(processes: Iterable[Visibility], *, supervised: bool) -> tuple[str, ...]:
    """Return one sentence for each kind of loss, however many processes share it."""
    live = [process for process in processes if process.view.tasks]
    refused = [process.view.pid for process in live if process.memory_refused]
    obstacle = ptrace_access.obstacle(refused[0], supervised=supervised) if refused else ""
    pids: dict[tuple[str, str], list[int]] = {}
    for process in live:
        if loss := _loss(process, obstacle):
            pids.setdefault(loss, []).append(process.view.pid)
    sentences = [f"{what} of {_named(found)}: {why}." for (what, why), found in pids.items()][:_SHOWN]
    if sys.platform != "linux":
        sentences.append("System calls, open files and native locks: hangdoctor reads those on Linux only.")
    return tuple(sentences)


def unknown_layout(python: str, architecture: str) -> str:
    """Return the sentence for a process whose stacks were read, and whose objects cannot be."""
    if not python:
        build = "this build of Python"
    elif python.endswith("t"):
        build = f"free-threaded Python {python[:-1]}"
    else:
        build = f"Python {python} on {architecture}" if python in PYTHONS else f"Python {python}"
    return f"Which lock, queue or worker each thread waits on: hangdoctor cannot read the objects of {build}."


def _loss(process: Visibility, obstacle: str) -> tuple[str, str] | None:
    """Return what could not be seen of a process, and why."""
    stacks, refused = process.stacks, process.memory_refused
    if stacks.silent:
        reason = "stopped" if process.view.state in ("stopped", "traced", "frozen") else "the GIL is held"
        cure = obstacle if refused else f"{stacks.failure}; {_SEE_CHECK}"
        return "Current lines", f"no answer ({reason}), so threads stand as last seen or at their `def`. {cure}"
    if refused:
        what = "System calls, timeouts and native locks" if stacks.threads else "Stacks and system calls"
        return what, obstacle
    if stacks.failure and not stacks.threads and (process.is_python or sys.platform != "linux"):
        return "No Python stacks", f"{stacks.failure}; {_SEE_CHECK}"
    if stacks.failure and stacks.threads and sys.platform == "linux":
        return "An outside view", f"{stacks.failure}, so the job handed over its own stacks; {_SEE_CHECK}"
    return None


def _named(pids: list[int]) -> str:
    return f"process {pids[0]}" if len(pids) == 1 else f"{len(pids)} processes"
