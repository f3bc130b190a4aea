"""Joins a process's Python stacks to its kernel threads, and asks for the objects that they wait on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace as replace_raw

from msgspec.structs import replace

from hangdoctor.collect.cpython.code import CodeReader
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import GLIBC
from hangdoctor.collect.cpython.locks import awaited_handle
from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.collect.ranks.frames import key_variables, with_control_flow, with_keys
from hangdoctor.collect.stacks.raw import Describer, Question, RawFrame, RawThread
from hangdoctor.collect.system.kernel import KernelView
from hangdoctor.libraries.frames import split_inherited
from hangdoctor.libraries.paths import is_probe_file
from hangdoctor.libraries.registry import VARIABLES
from hangdoctor.model.frames import Frame, Value
from hangdoctor.model.snapshot import Thread
from hangdoctor.probe.protocol import SENT_BY_VALUE
from hangdoctor.redact import mask_message
from hangdoctor.source.cache import Sources

# A wait, and any lock that a library takes around it, are this near the top of a stack.
LIBRARY_DEPTH = 15
_MAX_QUESTIONS = 60
_LONGEST_PATH = 4096
# Since 3.13, a call of `__init__` may return through a frame of the interpreter's own, which has this for its file.
_INIT_SHIM = "__init__"


def python_threads(raws: list[RawThread], sources: Sources, describer: Describer | None, is_rank: bool) -> list[Thread]:
    """Return a thread for each stack, with source text and values in its frames."""
    stacks = [
        [sources.frame(f.function, f.file, f.line, depth < LIBRARY_DEPTH) for depth, f in enumerate(raw.frames)]
        for raw in raws
    ]
    stacks = [with_control_flow(stack, sources) for stack in stacks] if is_rank else stacks
    questions = [q for raw, stack in zip(raws, stacks, strict=True) for q in _ask(raw, stack, sources, is_rank)]
    values: dict[tuple[int, int], dict[str, Value]] = {}
    for question, value in zip(questions, describer.describe(questions) if describer and raws else (), strict=False):
        if value:
            values.setdefault((id(question.thread), question.depth), {})[question.expression] = value
    return [
        Thread(
            tuple(_with_values(frame, values.get((id(raw), n)), sources) for n, frame in enumerate(stack)),
            name=mask_message(raw.name, 100),
            tid=raw.tid,
            ident=raw.ident,
            holds_gil=raw.holds_gil,
            runs_on=raw.runs_on,
        )
        for raw, stack in zip(raws, stacks, strict=True)
    ]


def with_tids(view: KernelView, raws: list[RawThread], memory: Memory) -> list[RawThread]:
    """Return the stacks with the kernel's id of each thread filled in, where it can be checked."""
    tids = {task.tid for task in view.tasks}
    found = []
    for raw in raws:
        tid = raw.tid
        # py-spy gives none up to Python 3.10.
        if tid not in tids and not raw.runs_on and (glibc := GLIBC.get(memory.architecture)):
            with suppress(Unreadable):
                (tid,) = memory.unpack("i", raw.ident + glibc.tid)
        if tid not in tids:
            is_main = len(raws) == 1 or raw.name == "MainThread"
            tid = view.tasks[0].tid if is_main and view.tasks else None
        found.append(raw if tid == raw.tid else replace_raw(raw, tid=tid))
    return found


def lock_handles(view: KernelView, heap: Heap) -> dict[int, int]:
    """Return the handle of each of Python's locks that a thread waits for by way of some other futex."""
    calls = (task.syscall for task in view.tasks if task.syscall and task.syscall.futex == "lock")
    handles = {call.address: awaited_handle(heap, call.address) for call in calls if call.address}
    return {futex: handle for futex, handle in handles.items() if handle != futex}


def with_lock_handles(view: KernelView, handles: dict[int, int]) -> KernelView:
    """Return a process in which each wait for one of Python's locks has the address of that lock's handle."""
    tasks = [
        replace_raw(task, syscall=replace(call, address=handles[call.address]))
        if (call := task.syscall) and call.address in handles
        else task
        for task in view.tasks
    ]
    return replace_raw(view, tasks=tasks)


def with_live_frames(raw: RawThread, code: CodeReader) -> RawThread:
    """Return a stack with its frames as they lie in memory, unless the thread has moved on since py-spy read it."""
    if raw.frames and raw.frames[0].live:
        return raw
    # A stack that is so deep as to have been shortened does not match either.
    live = code.frames(raw.ident)
    if [frame.code.name for frame in live] != [frame.function for frame in raw.frames]:
        return raw
    frames = [
        replace_raw(frame, variables=own.variables, live=own) for frame, own in zip(raw.frames, live, strict=True)
    ]
    return replace_raw(raw, frames=frames)


def with_origins(raw: RawThread, heap: Heap) -> RawThread:
    """Return a stack in which each function that cloudpickle has sent has the file that it was defined in."""
    if all(frame.file != SENT_BY_VALUE for frame in raw.frames):
        return raw
    return replace_raw(raw, frames=[_with_origin(frame, heap) for frame in raw.frames])


def _with_origin(frame: RawFrame, heap: Heap) -> RawFrame:
    if frame.file == SENT_BY_VALUE and frame.live:
        with suppress(Unreadable):
            return replace_raw(frame, file=heap.string(heap.item(frame.live.globals, "__file__"), _LONGEST_PATH))
    return frame


def of_the_job(raws: list[RawThread], cwd: str) -> list[RawThread]:
    """Return the stacks without the probe's frames, and with absolute paths."""
    return [raw for raw in (_without_probe(raw, cwd) for raw in raws) if raw.frames]


def _without_probe(raw: RawThread, cwd: str) -> RawThread:
    frames = [frame for frame in raw.frames if not is_probe_file(frame.file) and frame.file != _INIT_SHIM]
    for position, frame in enumerate(frames):
        if not os.path.isabs(frame.file) and not frame.file.startswith("<") and cwd:
            frames[position] = replace_raw(frame, file=os.path.normpath(f"{cwd}/{frame.file}").replace("\\", "/"))
    return replace_raw(raw, frames=frames)


def _ask(raw: RawThread, stack: list[Frame], sources: Sources, is_rank: bool) -> Iterator[Question]:
    own_depth = len(split_inherited(tuple(stack))[0])
    for depth, frame in enumerate(stack):
        calls, literals = [*frame.holds], [loop.path for loop in frame.loops[:1] if loop.path]
        if frame.user:
            calls += [*frame.calls, *(call for loop in frame.loops for call in loop.calls)]
            # Where the frame can be traced, that finds what the rest of its function acts on.
            calls += sources.calls_of(frame) if depth < own_depth and not raw.frames[depth].live else ()
            literals += dict.fromkeys(operand for test in frame.tests for operand in test.operands if is_rank)
            literals += key_variables(frame, sources) if is_rank and depth == 0 else ()
        else:
            calls += frame.calls if depth == 0 else ()
            # These say what a thread waits for, and it waits in none of the frames that it inherited.
            literals += [name for name in VARIABLES if name in raw.frames[depth].variables and depth < own_depth]
        yield from (Question(raw, depth, expression, True) for expression in literals)
        for receiver in list(dict.fromkeys(call.receiver for call in calls if call.receiver))[:_MAX_QUESTIONS]:
            yield Question(raw, depth, receiver)


def _with_values(frame: Frame, values: dict[str, Value] | None, sources: Sources) -> Frame:
    """Of the user's strings, only the path that a loop waits on is kept, and the key that a store is asked for."""
    if not values:
        return frame
    if not frame.user:
        return replace(frame, values=values)
    paths = {loop.path for loop in frame.loops}
    kept = {name: value for name, value in values.items() if value.text is None or name in paths}
    return replace(with_keys(frame, values, sources), values=kept)
