"""Adds to a process what its memory shows of its code: what each thread uses, holds and can reach."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from hangdoctor.collect.cpython.callbacks import may_call_user_code
from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.collect.cpython.reach import Walk
from hangdoctor.collect.cpython.tracer import Tracer
from hangdoctor.collect.crowds import CROWD, Key, crowd_sizes, needed_reaches
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.system.kernel import KernelView
from hangdoctor.collect.system.signals import signal_name
from hangdoctor.libraries.frames import is_at, module_of_file, package_of, role_at, split_inherited
from hangdoctor.libraries.registry import STOP_HANDLERS
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame, Use
from hangdoctor.model.history import Failure, ThreadRecord
from hangdoctor.model.reach import Reach
from hangdoctor.model.snapshot import Process, Thread
from hangdoctor.probe.protocol import WAKEUP_FD
from hangdoctor.source.cache import Sources

# A job that keeps starting threads or processes runs the same few functions in them.
_LATEST_TRACED = 24
_MAX_HANDLERS = 100


class ProcessTracing:
    """Valid for one process in one sample."""

    def __init__(self, objects: HeapDescriber, sources: Sources) -> None:
        self._objects, self._sources, self._tracer = objects, sources, Tracer(objects, sources)

    def live_threads(
        self, raws: list[RawThread], threads: list[Thread], view: KernelView, handlers_address: int
    ) -> tuple[list[Thread], dict[str, Reach | None]]:
        """Return the threads with their uses, locks and reach, and the reach of each signal's handler."""
        handlers = self._handlers(handlers_address)
        wakes_descriptor = handlers.pop(WAKEUP_FD, None) is not None
        walk = partial(Walk, self._objects, self._sources)
        walks: dict[Key, Callable[[], Walk]] = {
            signal_name(number): partial(walk, handler=0 if self._only_stops(address) else address)
            for number, address in handlers.items()
        }
        traced, sizes = list(threads), crowd_sizes(threads)
        # Tracing has a budget, which a crowd must not use up before the thread that stands apart.
        for position in sorted(range(len(threads)), key=sizes.__getitem__):
            raw, thread = raws[position], threads[position]
            own, inherited = split_inherited(thread.frames)
            live = [frame.live for frame in raw.frames]
            # What a main thread or a known library's thread can do is not asked.
            is_plain = thread.tid != view.pid and not any(map(role_at, own))
            frames = self._tracer.traced(own, live, with_libraries=is_plain) if live[0] else own
            traced[position] = replace(thread, frames=(*frames, *inherited))
            if is_plain and live[0]:
                walks[position] = partial(walk, [(frame.live, frame.line) for frame in raw.frames if frame.live])
            elif self._is_helper_without_callbacks(raw, thread):
                walks[position] = walk
        asleep = {t.tid for t in view.tasks if t.syscall and t.syscall.futex == "lock" and not t.syscall.timed}
        found = needed_reaches(
            walks,
            {position for position, size in enumerate(sizes) if size > CROWD},
            lambda key: (
                self._resources_in(threads[key]) if isinstance(key, int) and threads[key].tid in asleep else None
            ),
        )
        by_signal: dict[str, Reach | None] = {key: reach for key, reach in found.items() if isinstance(key, str)}
        if wakes_descriptor:
            by_signal = {name: r and replace(r, effects=(*r.effects, "descriptors")) for name, r in by_signal.items()}
        return [replace(thread, reach=found.get(position)) for position, thread in enumerate(traced)], by_signal

    def handler_uses(self, handlers_address: int) -> tuple[Use, ...]:
        handlers = [address for number, address in self._handlers(handlers_address).items() if number != WAKEUP_FD]
        return tuple(use for address in handlers for use in self._tracer.uses_of(address) if use.resource)

    def history(self, process: Process) -> Process:
        """Return a live process's history, with what its ended threads and those that a fork left behind used."""
        ended = [record for record in process.thread_records if record.ended_at is not None][-_LATEST_TRACED:]
        records = tuple(self._ended(record) if record in ended else record for record in process.thread_records)
        recent = process.failures[-_LATEST_TRACED:]
        failures = tuple(self._failed(failure) if failure in recent else failure for failure in process.failures)
        fork = process.fork and replace(process.fork, left_behind=tuple(map(self._left, process.fork.left_behind)))
        return replace(process, thread_records=records, failures=failures, fork=fork)

    def ended_children(self, children: Iterable[Process]) -> dict[int, tuple[Use, ...] | None]:
        """Return by pid what the targets of some of the process's ended children used."""
        return {
            # Only a forked child had the parent's globals.
            child.pid: self._tracer.uses_from(child.scope, with_globals=child.start_method == "fork")
            for child in list(children)[-_LATEST_TRACED:]
            if child.scope and self._sources.is_user_file(child.scope.file)
        }

    def _resources_in(self, thread: Thread) -> set[str]:
        values = (value for frame in thread.frames for value in frame.values.values())
        return {self._objects.resource(value.address) for value in values}

    def _handlers(self, address: int) -> dict[int, int]:
        heap = self._objects.heap
        with suppress(Unreadable):
            parts = heap.contents(address, "dict", _MAX_HANDLERS) if heap.is_a(address, "dict") else []
            return dict(zip(map(heap.integer, parts[::2]), parts[1::2], strict=True))
        return {}

    def _is_helper_without_callbacks(self, raw: RawThread, thread: Thread) -> bool:
        for own, frame in zip(raw.frames, thread.frames, strict=True):
            if is_at(frame, Place.RUNS_CALLBACKS) and (owner := own.variables.get("self")):
                return not may_call_user_code(self._objects, self._sources, owner, package_of(frame))
        return False

    def _only_stops(self, handler: int) -> bool:
        for function, _ in self._objects.evaluator.functions(handler):
            if not self._sources.is_user_file(file := function.code.file):
                return bool(STOP_HANDLERS.match(f"{module_of_file(file)}:{function.qualified_name}"))
        return False

    def _ended(self, record: ThreadRecord) -> ThreadRecord:
        if not record.scope or not record.frames:
            return record
        target = replace(record.frames[0], uses=self._tracer.uses_from(record.scope, with_globals=True))
        return replace(record, frames=(target,))

    def _failed(self, failure: Failure) -> Failure:
        if failure.scope not in ("thread", "task"):
            return failure
        return replace(failure, frames=self._tracer.traced(failure.frames, scopes=failure.scopes))

    def _left(self, record: ThreadRecord) -> ThreadRecord:
        """A fork copies the objects of the parent's other threads, at the same addresses."""
        frames: tuple[Frame, ...] = record.frames
        if not any(map(role_at, frames)) or any(frame.user for frame in frames):
            frames = self._tracer.traced(frames, scopes=[record.scope] if record.scope else [], with_libraries=True)
        return replace(record, frames=frames)
