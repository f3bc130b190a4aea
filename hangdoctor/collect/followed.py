"""The processes outside the job that it waits for, as over a local connection. They are read, and never signalled."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress

import psutil

from hangdoctor.collect.system.backend import holders_outside

_MAX_PROCESSES = 32


class Followed:
    """Lasts for one stall."""

    def __init__(self) -> None:
        self._asked: set[str] = set()
        self._peers: list[psutil.Process] = []

    def follow(self, sockets: Collection[str], pids: Collection[int], members: Collection[int]) -> bool:
        """Add some processes and those with some sockets, if they are this user's. Return whether any is new."""
        fresh, known = set(sockets) - self._asked, len(self._peers)
        self._asked |= fresh
        found = [*pids, *(holders_outside(fresh, members) if fresh else ())]
        for pid in found[: _MAX_PROCESSES - known]:
            with suppress(psutil.Error):
                # Root, too, keeps to its own.
                if (peer := psutil.Process(pid)) not in self._peers and peer.username() == psutil.Process().username():
                    self._peers.append(peer)
        return len(self._peers) > known

    def processes(self, members: Collection[int]) -> list[psutil.Process]:
        """Return the live ones with their workers. Of one that also started the job, only itself."""
        found = [peer for peer in self._peers if peer.is_running()]
        for peer in list(found):
            with suppress(psutil.Error):
                children = peer.children(recursive=True)
                found += [] if any(child.pid in (os.getpid(), *members) for child in children) else children
        return [process for process in dict.fromkeys(found) if process.pid not in members][:_MAX_PROCESSES]
