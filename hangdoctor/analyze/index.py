"""The threads of a job, indexed so that finding whom a wait is for does not scan them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, TypeVar, cast

from hangdoctor.analyze.nodes import (
    Node,
    ended_process,
    ended_threads,
    has_ended,
    left_behind,
    live_nodes,
    native_left_behind,
)
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.native import library_objects
from hangdoctor.libraries.spec import Place
from hangdoctor.model.history import ThreadRecord
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.model.waits import Role

# Pids repeat between machines.
ProcessId = tuple[str, int | None]

T = TypeVar("T")


def process_id(process: Process) -> ProcessId:
    return process.node, process.pid


class ThreadIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._processes = {process_id(process): process for process in snapshot.processes}
        self._nodes = {
            key: [ended_process(process)] if has_ended(process) else live_nodes(process)
            for key, process in self._processes.items()
        }
        self._children: dict[ProcessId, list[Process]] = defaultdict(list)
        for process in snapshot.processes:
            if self.parent(process) or not self.process(process, process.parent):
                self._children[process.node, process.parent].append(process)
        self._ended: dict[ProcessId, list[Node]] = {}
        self._left: dict[ProcessId, list[Node]] = {}
        self._left_native: dict[ProcessId, list[Node]] = {}
        self._families: dict[ProcessId, list[Process]] = {}
        self._remembered: dict[Hashable, Any] = {}

    def mapped(self, change: Callable[[Node], Node]) -> ThreadIndex:
        """Return an index of the same job in which each live thread is replaced."""
        index = copy(self)
        index._nodes = {key: [n if n.gone else change(n) for n in nodes] for key, nodes in self._nodes.items()}
        index.live = [node for nodes in index._nodes.values() for node in nodes if not node.gone]
        index._remembered = {}
        return index

    def once(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """Return something that many threads ask for, and that is the same for all who give one key."""
        if key not in self._remembered:
            self._remembered[key] = work_out()
        return cast(T, self._remembered[key])

    @cached_property
    def live(self) -> list[Node]:
        return [node for nodes in self._nodes.values() for node in nodes if not node.gone]

    def process(self, near: Process, pid: int | None) -> Process | None:
        """Return the process of a pid on the same machine as another."""
        return self._processes.get((near.node, pid))

    def parent(self, process: Process) -> Process | None:
        """Return a process's parent. The job has none outside it, even if that is what started it."""
        parent = self.process(process, process.parent)
        return parent if parent and parent.outside == process.outside else None

    def ancestors(self, process: Process) -> Iterator[Process]:
        seen = {process.pid}
        while (parent := self.parent(process)) and parent.pid not in seen:
            seen.add(parent.pid)
            yield (process := parent)

    def children(self, process: Process) -> list[Process]:
        return self._children.get(process_id(process), [])

    def threads(self, process: Process) -> list[Node]:
        """Return a process's live threads, or the one node that stands for it once it has ended."""
        return self._nodes[process_id(process)]

    def leaders(self, process: Process) -> list[Node]:
        """Return the threads that decide when a process ends: Python's main thread, or all of another program."""
        nodes = self.threads(process)
        return nodes[:1] if nodes and (nodes[0].frames or nodes[0].gone) else nodes

    def family(self, process: Process) -> list[Process]:
        """Return the processes that could share a queue or a lock with this one.

        That is the tree of its topmost Python ancestor, but no higher than its rank: ranks share none.
        """
        top = process
        for ancestor in self.ancestors(process):
            if top.rank is not None and not top.target:
                break
            top = ancestor
        if (key := process_id(top)) not in self._families:
            members = {key: top}
            pending = [top]
            while pending:
                fresh = [child for child in self.children(pending.pop()) if process_id(child) not in members]
                members.update((process_id(child), child) for child in fresh)
                pending += fresh
            if not self.parent(top) and not top.outside:
                # Orphans, and processes of pasted text, have no parent in the snapshot.
                members.update((process_id(p), p) for p in self._orphans.get(process.node, ()))
            self._families[key] = list(members.values())
        return self._families[key]

    def scope(self, node: Node) -> Hashable:
        """Return what is equal for the waits that the same processes could act on."""
        shared = node.resource.shared
        return shared, process_id(self.family(node.process)[0] if shared else node.process)

    def in_scope(self, node: Node) -> list[Node]:
        """Return a thread together with its sharers."""
        processes = self.family(node.process) if node.resource.shared else [node.process]
        nodes = (other for process in processes for other in (*self.threads(process), *self.ended_threads(process)))
        return [other for other in nodes if other.role is not Role.HELPER]

    def sharers(self, node: Node) -> list[Node]:
        """Return every other thread, live or gone, that is where it could act on what a thread waits on."""
        return [other for other in self.in_scope(node) if other is not node]

    def ended_threads(self, process: Process) -> list[Node]:
        if (key := process_id(process)) not in self._ended:
            self._ended[key] = list(ended_threads(process))
        return self._ended[key]

    def is_forked(self, process: Process) -> bool:
        """Return whether a process is a copy of a parent that ran the user's code."""
        if process.start_method in ("spawn", "forkserver"):
            return False
        parent = self.parent(process)
        command = process.command, process.command_id
        same_program = bool(parent and process.command and (parent.command, parent.command_id) == command)
        main = self.threads(process)[:1]
        if main and find(main[0].frames, Place.FORK_SERVER_CHILD):
            return False
        return bool(process.fork or (main and main[0].inherited) or (same_program and not process.probed))

    def left_behind(self, process: Process) -> list[Node]:
        """Return the parent's other threads at the fork. Without the probe's record, those that it has now."""
        if (key := process_id(process)) not in self._left:
            records = list(process.fork.left_behind) if process.fork else []
            if not process.fork and self.is_forked(process) and (parent := self.parent(process)):
                own = {node.thread.ident for node in self.threads(process)[:1]}
                threads = (node.thread for node in self.threads(parent) if node.role is not Role.NATIVE)
                records = [ThreadRecord(t.ident or 0, t.name, t.tid, frames=t.frames) for t in threads]
                records = [record for record in records if record.ident not in own and record.frames]
            self._left[key] = [left_behind(process, record) for record in records]
        return self._left[key]

    def native_left_behind(self, process: Process) -> list[Node]:
        """Return the parent's native threads at the fork. What is not known of one from then is taken from now."""
        if (key := process_id(process)) not in self._left_native:
            parent = self.parent(process) if self.is_forked(process) else None
            natives = (node.thread for node in (self.threads(parent) if parent else ()) if node.role is Role.NATIVE)
            now = {t.tid: ThreadRecord(0, t.os_name, t.tid, native=t.native) for t in natives}
            recorded = process.fork.native_threads if process.fork else ()
            records = [r if library_objects(r.native) else now.get(r.tid, r) for r in recorded] or list(now.values())
            self._left_native[key] = [native_left_behind(process, record) for record in records]
        return self._left_native[key]

    def holders_of(self, process: Process, target: str, *, writable: bool) -> list[Process]:
        """Return the processes that have one end of a pipe, a socket or a file open."""
        return self._open.get((process.node, target, writable), [])

    @cached_property
    def _open(self) -> dict[tuple[str, str, bool], list[Process]]:
        index: dict[tuple[str, str, bool], list[Process]] = defaultdict(list)
        for process in self.snapshot.processes:
            ends = {(f.target, True) for f in process.files.values() if f.writable}
            ends |= {(f.target, False) for f in process.files.values() if f.readable}
            for target, writable in ends:
                index[process.node, target, writable].append(process)
        return index

    @cached_property
    def _orphans(self) -> dict[str, list[Process]]:
        orphans: dict[str, list[Process]] = defaultdict(list)
        for process in self.snapshot.processes:
            if not self.parent(process) and process.rank is None and not process.outside:
                orphans[process.node].append(process)
        return orphans
