"""Finds the pipes and semaphores that a job shares with processes outside it (Linux)."""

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


def _other_processes(members: Collection[int]) -> list[int]:
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with suppress(OSError):
            readable = os.geteuid() in (0, os.stat(f"/proc/{pid}").st_uid)
            if readable and pid not in members and pid != os.getpid():
                found.append(pid)
    return found
