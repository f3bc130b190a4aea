"""Adjusts a snapshot with what only the sidecar knows: cell names, prompts, and threads left by earlier tests."""

from __future__ import annotations

import contextlib

import msgspec
import psutil
from msgspec.structs import replace

from hangdoctor.integrations.sidecar import descendants
from hangdoctor.libraries.prompts import prompts_on_stdin, prompts_over_socket
from hangdoctor.model.snapshot import Snapshot, Thread

# A process, a thread of it, and the lines at which that stands.
ThreadPlace = tuple[int, int | None, tuple[tuple[str, int], ...]]


def awaits_a_person(snapshot: Snapshot) -> bool:
    """Return whether a debugger or a prompt holds the job. Those of notebooks and editors read no terminal."""
    frames = (frame for process in snapshot.processes for thread in process.threads for frame in thread.frames)
    return any(prompts_over_socket(frame) or prompts_on_stdin(frame) for frame in frames)


def with_cell_names(snapshot: Snapshot, names: dict[str, str]) -> Snapshot:
    """Return the snapshot with `Cell In[3]` wherever the kernel's made-up file name stands."""
    if not names:
        return snapshot
    data = msgspec.json.encode(snapshot)
    for file, name in names.items():
        data = data.replace(msgspec.json.encode(file), msgspec.json.encode(name))
    return msgspec.json.decode(data, type=Snapshot)


def stranded(snapshot: Snapshot, since: descendants.Mark) -> set[ThreadPlace]:
    """Return the places of the threads that a hung test started. They cannot be ended, so later tests meet them."""
    found = set()
    for process in snapshot.processes:
        for thread in process.threads:
            # One that holds a lock may well be why a later test hangs.
            if thread.tid and not thread.main and not any(frame.holds for frame in thread.frames if frame.user):
                with contextlib.suppress(psutil.Error):
                    if descendants.began_after(psutil.Process(thread.tid), since):
                        found.add(_place(process.pid, thread))
    return found


def without(snapshot: Snapshot, places: set[ThreadPlace]) -> Snapshot:
    """Return the snapshot less the threads that have not moved from those places."""
    processes = (
        replace(process, threads=tuple(one for one in process.threads if _place(process.pid, one) not in places))
        for process in snapshot.processes
    )
    return replace(snapshot, processes=tuple(processes))


def _place(pid: int, thread: Thread) -> ThreadPlace:
    return pid, thread.tid, tuple((frame.file, frame.line) for frame in thread.frames)
