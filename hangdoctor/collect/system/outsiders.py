"""Finds the pipes, sockets and semaphores that a job shares with processes outside it (Linux)."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import closing, suppress

from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.system.procfs import read_targets
from hangdoctor.model.waits import ResourceId, Space


def shared_outside(resources: Collection[ResourceId], members: Collection[int]) -> set[ResourceId]:
    """Return those of some resources that another process of this user has open, hangdoctor's own aside."""
    found: set[ResourceId] = set()
    has_semaphores = any(resource.space is Space.SEMAPHORE for resource in resources)
    for pid in _other_processes(members) if resources else ():
        found.update(ResourceId(Space.DESCRIPTOR, target) for target in read_targets(f"/proc/{pid}").values())
        if has_semaphores:
            with closing(Memory(pid)) as memory:
                found.update(ResourceId(Space.SEMAPHORE, str(inode)) for inode in memory.semaphores.values())
    return found.intersection(resources)


def holders_outside(targets: Collection[str], members: Collection[int]) -> list[int]:
    """Return the processes outside the job that have any of some sockets open, as far as this user may know."""
    others = _other_processes(members)
    return [pid for pid in others if any(target in targets for target in read_targets(f"/proc/{pid}").values())]


def _other_processes(members: Collection[int]) -> list[int]:
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with suppress(OSError):
            readable = os.geteuid() in (0, os.stat(f"/proc/{pid}").st_uid)
            if readable and pid not in members and pid != os.getpid():
                found.append(pid)
    return found
