"""Adds what torch's flight recorder knows to the ranks of a sample."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.client import ask
from hangdoctor.libraries.known.torch_distributed import MESH_GROUP_PREFIX, UNNAMED_GROUPS
from hangdoctor.libraries.paths import is_probe_file
from hangdoctor.model.base import Record
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective
from hangdoctor.model.snapshot import Process
from hangdoctor.probe.protocol import SENT_BY_VALUE
from hangdoctor.redact import mask_message
from hangdoctor.source.cache import Sources

_PEER = re.compile(r"\d(?:->|<-)(\d{1,9})$")


class _Entry(Record, frozen=True):
    # Such as `gloo:all_reduce` or `nccl:send 0->1`.
    name: str
    sequence: int | None
    group: str
    members: tuple[int, ...]
    sizes: list[list[int]]
    stack: list[tuple[str, int, str]]
    finished: bool = False
    description: str = ""
    thread: str = ""
    created_ns: int | None = None
    timeout_ms: int | None = None


class FlightRecorder:
    """Reads a rank's record once, after two samples without progress, because reading it holds the job's GIL."""

    def __init__(self, channel: Channel | None, sources: Sources) -> None:
        self._channel, self._sources = channel, sources
        self._positions: dict[int, str | None] = {}
        self._open: dict[int, tuple[Collective, ...] | None] = {}

    def added_to(self, processes: Sequence[Process]) -> list[Process]:
        """Return the processes with their latest collectives."""
        ranks = [p.pid for p in processes if p.rendezvous and p.rank is not None]
        if not ranks or not self._channel:
            return list(processes)
        earlier, self._positions = self._positions, ask(self._channel, "position", dict.fromkeys(ranks), str)
        moved = {pid for pid, position in self._positions.items() if earlier.get(pid, position) != position}
        still = (self._positions.keys() & earlier.keys()) - moved
        self._open = {pid: known for pid, known in self._open.items() if pid in still}
        unread = still - self._open.keys()
        if due := [p.pid for p in processes if p.pid in unread and _stands_still(p)]:
            for pid, entries in ask(self._channel, "collectives", dict.fromkeys(due), list[_Entry]).items():
                self._open[pid] = None if entries is None else tuple(map(self._collective, entries))
        return [
            _marked_as_moved(process) if process.pid in moved else self._with_collectives(process)
            for process in processes
        ]

    def _with_collectives(self, process: Process) -> Process:
        known = self._open.get(process.pid)
        return process if known is None else replace(process, collectives=known, recorded=True)

    def _collective(self, entry: _Entry) -> Collective:
        backend, _, name = entry.name.rpartition(":")
        group_name = "" if entry.description in UNNAMED_GROUPS else entry.description.removeprefix(MESH_GROUP_PREFIX)
        return Collective(
            operation_named(name),
            entry.sequence,
            entry.group,
            _peer(name, entry.members) or entry.members,
            ", ".join("x".join(map(str, shape)) or "1" for shape in entry.sizes),
            recorded_frames(entry.stack, self._sources),
            entry.finished,
            backend=backend,
            group_name=mask_message(group_name, 60),
            thread_ident=int(entry.thread) if entry.thread.isdecimal() else None,
            at=entry.created_ns and entry.created_ns / 1e9,
            timeout_s=entry.timeout_ms and entry.timeout_ms / 1e3,
        )


def operation_named(name: str) -> str:
    """Return the operation that the recorder calls `nccl:all_reduce` or `send 0->1`."""
    return re.sub(r".*:|_| .*", "", name.lower())


def recorded_frames(stack: Sequence[tuple[str, int, str]], sources: Sources) -> tuple[Frame, ...]:
    """Return the frames of an entry. It has none if the recorder cannot tell which file a function came from."""
    if any(file == SENT_BY_VALUE for file, _, _ in stack):
        return ()
    return tuple(
        sources.frame(function, file, line, False) for file, line, function in stack if not is_probe_file(file)
    )


def _peer(name: str, members: tuple[int, ...]) -> tuple[int, ...]:
    """Return the other rank of `send 0->1` or `recv 0<-1`, whose numbers count within the group."""
    if not (found := _PEER.search(name)):
        return ()
    return members[int(found[1]) :][:1] if members else (int(found[1]),)


def _stands_still(process: Process) -> bool:
    """Return whether a training thread, or else the main thread, is where it was. An idle daemon always is."""
    threads = [thread for thread in process.threads if thread.counters.show_training] or process.threads[:1]
    return any(thread.frames and thread.activity and not thread.activity.moved for thread in threads)


def _marked_as_moved(process: Process) -> Process:
    """Mark the main thread as moved. A loop of collectives is seen at one line, and only their count changes."""
    threads = (
        replace(thread, activity=replace(thread.activity, moved=True)) if thread.main and thread.activity else thread
        for thread in process.threads
    )
    return replace(process, threads=tuple(threads))
