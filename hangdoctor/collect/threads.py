"""Joins a process's Python stacks to its kernel threads, and asks for the objects that they wait on."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace as replace_raw

from msgspec.structs import replace

from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.collect.stacks.raw import Describer, Question, RawThread
from hangdoctor.collect.system.kernel import KernelView
from hangdoctor.model.frames import Frame, Value
from hangdoctor.model.snapshot import Thread
from hangdoctor.redact import mask_message
from hangdoctor.source.cache import Sources

# A wait, and any lock that a library takes around it, are this near the top of a stack.
LIBRARY_DEPTH = 15
_MAX_QUESTIONS = 60
# Where glibc's thread descriptor keeps the kernel's id. py-spy gives none up to Python 3.10.
_TID_OFFSET = 720


def python_threads(
    view: KernelView, raws: list[RawThread], sources: Sources, describer: Describer | None, variables: Collection[str]
) -> list[Thread]:
    """Return the threads that run Python, with source text and values in their frames."""
    raws = [raw for raw in (_without_probe(raw, view.cwd) for raw in raws) if raw.frames]
    stacks = [
        [sources.frame(f.function, f.file, f.line, depth < LIBRARY_DEPTH) for depth, f in enumerate(raw.frames)]
        for raw in raws
    ]
    questions = [
        question for raw, stack in zip(raws, stacks, strict=True) for question in _ask(raw, stack, sources, variables)
    ]
    values: dict[tuple[int, int], dict[str, Value]] = {}
    for question, value in zip(questions, describer.describe(questions) if describer and raws else (), strict=False):
        if value:
            values.setdefault((id(question.thread), question.depth), {})[question.expression] = value
    return [
        Thread(
            tuple(replace(f, values=found) if (found := values.get((id(raw), n))) else f for n, f in enumerate(stack)),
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
        if tid not in tids and not raw.runs_on:
            with suppress(Unreadable):
                (tid,) = memory.unpack("i", raw.ident + _TID_OFFSET)
        if tid not in tids:
            is_main = len(raws) == 1 or raw.name == "MainThread"
            tid = view.tasks[0].tid if is_main and view.tasks else None
        found.append(replace_raw(raw, tid=tid))
    return found


def _without_probe(raw: RawThread, cwd: str) -> RawThread:
    frames = [frame for frame in raw.frames if "/hangdoctor/probe/" not in frame.file]
    for position, frame in enumerate(frames):
        if not os.path.isabs(frame.file) and not frame.file.startswith("<") and cwd:
            frames[position] = replace_raw(frame, file=os.path.normpath(f"{cwd}/{frame.file}").replace("\\", "/"))
    return replace_raw(raw, frames=frames)


def _ask(raw: RawThread, stack: list[Frame], sources: Sources, variables: Collection[str]) -> Iterator[Question]:
    for depth, frame in enumerate(stack):
        calls = [*frame.holds]
        if frame.user:
            calls += [*frame.calls, *sources.calls_of(frame), *(call for loop in frame.loops for call in loop.calls)]
        else:
            calls += frame.calls if depth == 0 else ()
            yield from (Question(raw, depth, name, True) for name in variables if name in raw.frames[depth].variables)
        for receiver in list(dict.fromkeys(call.receiver for call in calls if call.receiver))[:_MAX_QUESTIONS]:
            yield Question(raw, depth, receiver)
