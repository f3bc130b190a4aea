"""Reads each live process of a job: the kernel's view of it, its stacks and its objects."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from dataclasses import replace as replace_view
from itertools import zip_longest

import psutil
from msgspec.structs import replace

from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import LAYOUTS
from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.cpython.siblings import Siblings
from hangdoctor.collect.gaps import Visibility, unknown_layout
from hangdoctor.collect.native.threads import NativeReader, NativeStacks
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.counter_file import CounterFile
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.stacks.reader import SAMPLE_DEADLINE_S, StackReader, Stacks
from hangdoctor.collect.stacks.resting import main_stack, resting_stacks
from hangdoctor.collect.system.backend import file_offsets, read_process
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.collect.threads import (
    lock_handles,
    of_the_job,
    python_threads,
    with_live_frames,
    with_lock_handles,
    with_origins,
    with_tids,
)
from hangdoctor.collect.tracing import ProcessTracing
from hangdoctor.collect.unmoved import Circumstances, Contents, Unmoved
from hangdoctor.libraries.known.torch_distributed import GROUP_THREAD
from hangdoctor.model.frames import Value
from hangdoctor.model.snapshot import Process, Thread
from hangdoctor.probe.protocol import RESPONDER_NAME
from hangdoctor.redact import printable
from hangdoctor.source.cache import Sources

# Bounds the memory that the stacks take.
_BATCH = 16
# A large job gets longer than SAMPLE_DEADLINE_S.
_DEADLINE_PER_PROCESS_S = 0.1
# Somebody is waiting for those.
_LINES_S = 3.0


@dataclass
class Reading:
    view: KernelView
    visibility: Visibility
    offsets: list[tuple[str, int]]
    contents: Contents
    native: NativeStacks


class ProcessReader:
    """In a large job, a process that sleeps is read from its memory alone, and not again until it has woken."""

    def __init__(self, channel: Channel | None, sources: Sources) -> None:
        self._channel, self._sources = channel, sources
        self._stack_reader = StackReader(channel)
        self._unmoved = Unmoved()
        self._native = NativeReader()
        # By Python version.
        self._siblings: dict[str, Siblings] = defaultdict(Siblings)

    def forget(self) -> None:
        """Read every process in full next time."""
        self._unmoved.forget()

    def read_all(self, members: list[psutil.Process], histories: dict[int, Process]) -> list[Reading]:
        """Return those that are still there. What their ended children used is added to `histories`."""
        deadline = time.monotonic() + max(SAMPLE_DEADLINE_S, _DEADLINE_PER_PROCESS_S * len(members))
        self._unmoved.begin()
        self._native.begin()
        spared = self._stack_reader.worth_sparing(members)
        readings = {
            m.pid: self._read(m, spared[m.pid], histories, from_memory=True) for m in members if m.pid in spared
        }
        others = [member for member in members if not readings.get(member.pid)]
        batches = [others[start : start + _BATCH] for start in range(0, len(others), _BATCH)]
        with ThreadPoolExecutor(1) as pool:
            ahead = None
            for batch, following in zip_longest(batches, batches[1:]):
                stacks = ahead.result() if ahead else self._stack_reader.read(batch, deadline)
                # py-spy works on the next batch meanwhile.
                ahead = pool.submit(self._stack_reader.read, following, deadline) if following else None
                for member, own in zip(batch, stacks, strict=True):
                    readings[member.pid] = self._read(member, own, histories)
        self._siblings.clear()
        return [reading for member in members if (reading := readings[member.pid])]

    def read_lines(self, members: list[psutil.Process], trainers: Collection[int]) -> dict[int, list[Thread]]:
        """Return only stacks, by pid. Of a large job's processes that do not train, only the main thread's."""
        raws: dict[int, list[RawThread]] = {}
        views = {member.pid: _bare_view(member) for member in members}
        for pid in self._stack_reader.worth_sparing(members).keys() - set(trainers):
            with closing(Memory(pid)) as memory:
                objects = self._objects(views[pid], memory, CounterFile())
                raws[pid] = main_stack(views[pid], objects) if objects else []
        self._siblings.clear()
        others = [member for member in members if not raws.get(member.pid)]
        for member, stacks in zip(others, self._stack_reader.read(others, time.monotonic() + _LINES_S), strict=True):
            with closing(Memory(member.pid)) as memory:
                raws[member.pid] = with_tids(views[member.pid], stacks.threads, memory)
        return {
            pid: python_threads(of_the_job(raws[pid], view.cwd), self._sources, None, is_rank=False)
            for pid, view in views.items()
        }

    def _read(
        self, member: psutil.Process, stacks: Stacks, histories: dict[int, Process], from_memory: bool = False
    ) -> Reading | None:
        """With `from_memory` the stacks are taken from there, and there is no reading unless they are beyond doubt."""
        with closing(Memory(member.pid)) as memory:
            if (whole := read_process(member, memory, stacks.threads)) is None:
                return None
            view = _without_responder(whole, stacks.responder_tid)
            # At once, so that they fit the totals of bytes that each thread has moved.
            offsets = list(file_offsets(view))
            ended = [child for child in histories.values() if child.parent == view.pid and child.ending]
            circumstances = Circumstances.of(whole, histories.get(view.pid) or Process(view.pid), ended)
            contents = self._unmoved.find(view.pid, circumstances) if from_memory else None
            if contents is None:
                probe = (self._channel and self._channel.counter_file(view.pid)) or CounterFile()
                objects = None if stacks.describer else self._objects(view, memory, probe)
                if from_memory:
                    threads = resting_stacks(view, [task.tid for task in whole.tasks], objects) if objects else []
                    if not threads:
                        return None
                    stacks = replace_view(stacks, threads=threads)
                contents = self._contents(view, memory, stacks, objects, probe, circumstances)
            native = self._native.stacks(view, memory, contents.threads)
            fork = self._native.with_left_behind(contents.history.fork, memory, native)
            contents.history = replace(contents.history, fork=fork)
        if from_memory:
            self._unmoved.keep(view.pid, circumstances, contents)
        histories |= {pid: replace(histories[pid], uses=uses) for pid, uses in contents.children_uses.items()}
        visibility = Visibility(view, contents.stacks, bool(contents.python), memory.refused)
        return Reading(with_lock_handles(view, contents.lock_handles), visibility, offsets, contents, native)

    def _objects(self, view: KernelView, memory: Memory, probe: CounterFile) -> HeapDescriber | None:
        python = memory.python_version()
        if not (layout := LAYOUTS.get((python, memory.architecture)) if python else None):
            return None
        heap = Heap(memory, layout, self._siblings[python])
        return HeapDescriber(heap, self._sources, probe.modules_address or None, view.targets, view.cwd)

    def _contents(
        self,
        view: KernelView,
        memory: Memory,
        stacks: Stacks,
        objects: HeapDescriber | None,
        probe: CounterFile,
        circumstances: Circumstances,
    ) -> Contents:
        first_only = replace_view(stacks, threads=stacks.threads[:1])
        contents = Contents(circumstances.history, first_only, memory.python_version())
        raws = with_tids(view, stacks.threads, memory)
        if not objects:
            is_rank = _is_rank(view, contents.history)
            contents.threads = python_threads(of_the_job(raws, view.cwd), self._sources, stacks.describer, is_rank)
            if raws and not stacks.describer and sys.platform == "linux":
                contents.gap = unknown_layout(contents.python, memory.architecture)
        else:
            try:
                self._add_objects(contents, view, raws, objects, probe, circumstances.ended_children)
            except Exception as error:
                # Memory that changes while it is read can look like anything. The stacks alone still tell much.
                contents.threads = python_threads(of_the_job(raws, view.cwd), self._sources, None, is_rank=False)
                contents.gap = f"The objects of process {view.pid} could not be read ({type(error).__name__})."
        handles = {value.fields.get("sem") for value in values_of(contents.threads)}
        handles |= {task.syscall.address for task in view.tasks if task.syscall}
        contents.semaphores = {address: inode for address, inode in memory.semaphores.items() if address in handles}
        return contents

    def _add_objects(
        self,
        contents: Contents,
        view: KernelView,
        raws: list[RawThread],
        objects: HeapDescriber,
        probe: CounterFile,
        ended_children: list[Process],
    ) -> None:
        contents.lock_handles = lock_handles(view, objects.heap)
        raws = [with_origins(with_live_frames(raw, objects.code), objects.heap) for raw in raws]
        raws = of_the_job(raws + objects.tasks(raws), view.cwd)
        threads = python_threads(raws, self._sources, objects, _is_rank(view, contents.history))
        tracing = ProcessTracing(objects, self._sources)
        contents.threads, contents.handlers = tracing.live_threads(raws, threads, view, probe.handlers_address)
        contents.history = replace(
            tracing.history(contents.history), handler_uses=tracing.handler_uses(probe.handlers_address)
        )
        contents.children_uses = tracing.ended_children(ended_children)


def values_of(threads: list[Thread]) -> Iterator[Value]:
    return (value for thread in threads for frame in thread.frames for value in frame.values.values())


def _bare_view(member: psutil.Process) -> KernelView:
    """Return as much of a process as it takes to place its stacks."""
    cwd, tids = "", [member.pid]
    with suppress(psutil.Error, OSError):
        cwd = printable(member.cwd())
        tids = sorted((thread.id for thread in member.threads()), key=lambda tid: tid != member.pid)
    return KernelView(member.pid, None, (), "unknown", 0.0, cwd, [Task(tid) for tid in tids])


def _is_rank(view: KernelView, history: Process) -> bool:
    """Without the probe, the threads of a process group show it."""
    return history.rank is not None or (not history.probed and any(GROUP_THREAD.match(t.name) for t in view.tasks))


def _without_responder(view: KernelView, responder_tid: int | None) -> KernelView:
    """The probe's own thread is no part of the job. Its name covers one that has only just started."""
    tasks = [task for task in view.tasks[1:] if task.tid != responder_tid and task.name != RESPONDER_NAME]
    return replace_view(view, tasks=view.tasks[:1] + tasks)
