"""Evidence that costs too much for every sample, and is read once, when a hang is called. The job is not paused."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from msgspec.structs import replace

from hangdoctor.collect.cpython import exceptions
from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import LAYOUTS
from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.collect.cpython.pickling import PickleCheck
from hangdoctor.collect.stacks.raw import RawFrame, RawThread
from hangdoctor.libraries.frames import module_of_file, split_inherited
from hangdoctor.libraries.registry import SENT_TO_CHILD
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import SpawnCheck, SpawnObstacle, Swallowed
from hangdoctor.model.snapshot import Process, Thread
from hangdoctor.redact import mask_message, printable
from hangdoctor.source.cache import Sources
from hangdoctor.source.first_uses import first_uses
from hangdoctor.source.program import Program
from hangdoctor.source.spawn_needs import script_obstacles, start_method_argument

# How long a thread is watched for exceptions: if its loop has a handler, and if only a function that it calls may.
_WATCH_S, _GLANCE_S = 1.0, 0.2


def with_fork_evidence(process: Process, sources: Sources, cwd: str) -> Process:
    """Add to a forked child what its parent had used by then, and whether it could have been spawned."""
    main = next((thread for thread in process.threads if thread.main), Thread())
    own, inherited = split_inherited(main.frames)
    forked_from = process.fork.frames if process.fork else inherited
    program = Program(sources, forked_from, cwd)
    obstacles, is_complete = _pickling_obstacles(process.pid, main, sources, cwd)
    check = SpawnCheck(
        (*script_obstacles(program, sources, forked_from, own), *obstacles),
        is_complete,
        start_method_argument(sources, forked_from),
    )
    return replace(process, used_before_fork=first_uses(program, sources, own), spawn_check=check)


def with_swallowed(thread: Thread, pid: int, sources: Sources, cwd: str) -> Thread:
    """Add to a thread that goes round a loop the exception that it keeps catching, if it does."""
    frames = split_inherited(thread.frames)[0]
    has_handler = any(loop.catches for frame in frames for loop in frame.loops)
    with _objects_of(pid, sources, cwd) as objects, suppress(Unreadable):
        if objects is None or thread.ident is None:
            return thread
        heap, began = objects.heap, time.monotonic()
        seen = exceptions.watch_handlers(heap.memory, heap.layout, thread.ident, _WATCH_S if has_handler else _GLANCE_S)
        caught, times = seen or (None, 1)
        # Libraries catch errors as a matter of course, and the whole loop may lie inside some earlier error's handler.
        by_user = caught and times > 1 and any(sources.is_user_file(file) for _, file, _ in caught.frames[-1:])
        if not has_handler and not by_user:
            return thread
        looping = {frame.function for frame in frames if any(loop.catches for loop in frame.loops)}
        live = [frame for frame in objects.code.frames(thread.ident) if frame.code.name in looping]
        kept = None if caught and caught.frames else exceptions.kept_by(heap, live)
        if caught := kept if kept and (not caught or caught.type == kept.type) else caught:
            left = [sources.frame(name, objects.absolute(file), line, False) for name, file, line in caught.frames]
            message, seconds = mask_message(caught.message, 300), round(time.monotonic() - began, 2)
            return replace(thread, swallowed=Swallowed(printable(caught.type), message, tuple(left), times, seconds))
    return thread


def handled_in(process: Process, sources: Sources, cwd: str) -> dict[int, exceptions.Caught]:
    """Return by thread ident the exceptions that a process is handling."""
    with _objects_of(process.pid, sources, cwd) as objects, suppress(Unreadable):
        idents = (thread.ident for thread in process.threads if thread.ident and thread.frames)
        return {i: caught for i in idents if objects and (caught := exceptions.handled_by(objects.heap, i))}
    return {}


@contextmanager
def _objects_of(pid: int, sources: Sources, cwd: str) -> Iterator[HeapDescriber | None]:
    with closing(Memory(pid)) as memory:
        layout = LAYOUTS.get((memory.python_version(), memory.architecture))
        yield HeapDescriber(Heap(memory, layout), sources, None, {}, cwd) if layout else None


def _pickling_obstacles(pid: int, main: Thread, sources: Sources, cwd: str) -> tuple[list[SpawnObstacle], bool]:
    """Return what spawn could not send to a child, and whether all that it would send was read."""
    own: tuple[Frame, ...] = split_inherited(main.frames)[0]
    with _objects_of(pid, sources, cwd) as objects, suppress(Unreadable):
        frames = objects.code.frames(main.ident) if objects and main.ident else []
        for frame in frames[: len(own) + 8]:
            site = f"{module_of_file(frame.code.file)}:{frame.code.name.rpartition('.')[2]}"
            if objects and (names := SENT_TO_CHILD.get(site)):
                objects.locate_modules(
                    [RawThread(0, None, "", False, [RawFrame("", "", 0, f.variables) for f in frames])]
                )
                check = PickleCheck(objects, sources, in_context="dataset" not in names)
                return check.obstacles(_sent(objects.heap, frame.variables, names)), check.is_complete
    return [], False


def _sent(heap: Heap, variables: dict[str, int], names: list[str]) -> dict[str, int]:
    """Return the objects that a child's entry function was given, by the names that the user knows them by."""
    found = {name: heap.content(variables[name]) for name in names if name in variables}
    if "self" in found:
        given = heap.attributes(found.pop("self")).items()
        return {
            name.lstrip("_"): part for name, part in given if name[0] != "_" or name in ("_target", "_args", "_kwargs")
        }
    if "dataset" in found:
        dataset = found.pop("dataset")
        found[heap.type_name(dataset)] = dataset
    return found
