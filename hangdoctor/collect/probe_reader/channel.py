"""The supervisor's end of the probe: the places where each process of the job keeps its records.

A channel is made before the job starts, so whatever is slow to import waits until the first reading.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from hangdoctor.collect.probe_reader.regions import Folder, SharedMemory
from hangdoctor.collect.system.ptrace_access import needs_responders
from hangdoctor.probe import protocol

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import CounterFile, Meter
    from hangdoctor.collect.probe_reader.history import ProcessRecords
    from hangdoctor.collect.probe_reader.processes import RecordingProcesses
    from hangdoctor.model.snapshot import Counters, Process

_CLOSE_PATIENCE_S = 0.2


class Phase(NamedTuple):
    """An open `hangdoctor.expect` block."""

    pid: int
    name: str
    seconds: float


class Channel:
    """Reads what the probe writes, from any thread. Memory stays bounded while it is asked now and then."""

    def __init__(self, memory: SharedMemory | None, folder: Folder | None, user_packages: Sequence[str] = ()) -> None:
        self.memory, self.folder = memory, folder
        self._user_packages = user_packages
        self._lock = threading.Lock()
        self._processes: RecordingProcesses | None = None

    @classmethod
    def create(cls, user_packages: Sequence[str] = ()) -> Channel:
        """Return a new channel. Raises OSError if it can have neither shared memory nor a folder."""
        memory = SharedMemory.create()
        try:
            return cls(memory, Folder.create(), user_packages)
        except OSError:
            if memory:
                return cls(memory, None, user_packages)
            raise

    @classmethod
    def at(cls, address: protocol.Address) -> Channel:
        """Return a channel that another process has made. Raises FileNotFoundError if that has closed it."""
        memory = SharedMemory.open(address.memory, address.inode) if address.memory else None
        return cls(memory, Folder(address.folder) if address.folder else None, address.packages.split())

    def address(self, reader: int) -> protocol.Address:
        """Return where processes report to, given the pid of the one that will read them and their memory."""
        memory, inode = (self.memory.path, self.memory.inode) if self.memory else ("", 0)
        packages, folder = " ".join(self._user_packages).replace("|", ""), self.folder.path if self.folder else ""
        return protocol.Address(reader, protocol.machine(), memory, inode, packages, folder)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Return `base` with what starts the probe in every Python process."""
        if needs_responders():
            self.request_responders()
        return {**base, **protocol.injection(self.address(os.getpid()), base.get("PYTHONPATH", ""))}

    def read_counters(self) -> dict[int, dict[int, Counters]]:
        """Return the counts by pid and thread id, with those of processes that ended in the last few seconds.

        Thread 0 has the counts of threads that ended long ago, so that they stay in the process's total.
        """
        with self._lock:
            return self._refreshed().counts()

    def recent_counters(self) -> dict[int, dict[int, Counters]]:
        """Return the counts cheaply: those of a large job's processes that never train may be some seconds old."""
        with self._lock:
            processes = self._processes or self._refreshed()
            processes.refresh_some()
            return processes.counts()

    def pids(self) -> list[int]:
        """Return the live processes, as of the latest reading."""
        with self._lock:
            return list(self._processes.members) if self._processes else []

    def all_records(self) -> list[ProcessRecords]:
        """Return the raw records of every live process and of the ended ones that are kept, oldest first."""
        with self._lock:
            return self._refreshed(check_identity=True).all_records()

    def records(self, pid: int) -> ProcessRecords | None:
        """Return the raw records of one live process."""
        with self._lock:
            member = self._refreshed().members.get(pid)
            return member.records(None) if member else None

    def histories(self) -> dict[int, Process]:
        """Return what the probe knows of each process. One that has ended has an `ending`."""
        from hangdoctor.collect.probe_reader.history import assemble

        return assemble(self.all_records())

    def counter_file(self, pid: int) -> CounterFile | None:
        """Return a live process's counters, with the addresses of `sys.modules` and of its handlers."""
        with self._lock:
            # A sample asks for every process, so a refresh each time would make it quadratic.
            member = (self._processes and self._processes.members.get(pid)) or self._refreshed().members.get(pid)
            return member.counters if member and member.read_counters() else None

    def responders(self, pids: Collection[int] | None = None) -> dict[int, int]:
        """Return the thread id of the responder of each live process that has one, or of each of some."""
        with self._lock:
            processes = self._processes if self._processes and pids is not None else self._refreshed()
            processes.admit(only_if_grown=True)
            members = filter(None, map(processes.members.get, list(processes.members if pids is None else pids)))
            return {m.pid: m.counters.responder_tid for m in members if m.read_counters() and m.counters.responder_tid}

    def request_responders(self) -> None:
        """Have each process start its responder: a new one at once, a running one at its next thread or child."""
        with self._lock, suppress(OSError):
            if self.memory:
                self.memory.region(0).write(0, b"\1")
            for member in self._refreshed().members.values() if self._processes else ():
                member.region.set_word(protocol.RESPONDER_WANTED, 1)
            if self.folder:
                os.close(os.open(os.path.join(self.folder.path, protocol.RESPONDERS_WANTED), os.O_CREAT, 0o600))

    def send(self, pid: int, number: int, request: bytes) -> bool:
        """Leave a request for a process's responder. Return whether there is room for it."""
        with self._lock:
            member = self._processes and self._processes.members.get(pid)
            if not member or len(request) > protocol.ANSWER_AT - protocol.REQUEST_AT:
                return False
            member.region.write(protocol.REQUEST_AT, request)
            member.region.set_word(protocol.REQUEST, number)
            return True

    def receive(self, pid: int, number: int) -> bytes | None:
        """Return the answer to a request once it is there. That of a handler that failed is empty."""
        with self._lock:
            member = self._processes and self._processes.members.get(pid)
            if not member or member.region.word(protocol.ANSWERED) != number:
                return None
            length = min(member.region.word(protocol.ANSWER_LENGTH), protocol.REGION_BYTES - protocol.ANSWER_AT)
            return member.region.read(protocol.ANSWER_AT, max(length, 0))

    def rendezvous_count(self, *, fresh: bool = True) -> int:
        """Return how many times a process has gone to a rendezvous: now, or as of the latest reading."""
        with self._lock:
            processes = self._processes or self._refreshed()
            if fresh:
                processes.refresh_some()
            return processes.past_rendezvous + sum(m.counters.rendezvous for m in processes.members.values())

    def start_times(self) -> dict[int, float]:
        """Return when each process began to report, by pid. It frees nothing, so the job may ask this too."""
        with self._lock:
            found = {pid: ns for ns, pid in sorted(self.folder.files().values())} if self.folder else {}
            if memory := self.memory:
                found |= {pid: memory.region(pid).word(protocol.STARTED) for pid in list(memory.pids())}
            return {pid: ns / 1e9 for pid, ns in found.items()}

    def phases(self) -> list[Phase]:
        """Return the `hangdoctor.expect` blocks that are open in live processes."""
        with self._lock:
            members = self._refreshed().members.items()
            return [Phase(pid, *phase) for pid, member in members for phase in member.counters.phases]

    def meters(self) -> dict[int, tuple[Meter, ...]]:
        """Return the loaders' totals in the live processes that have any, as of the latest reading."""
        with self._lock:
            members = self._processes.members.items() if self._processes else ()
            return {pid: member.counters.meters for pid, member in members if member.counters.meters}

    def trainers(self) -> dict[int, CounterFile]:
        """Return the counters of the live processes that train, as of the latest reading."""
        with self._lock:
            members = self._processes.members.items() if self._processes else ()
            return {pid: member.counters for pid, member in members if member.counters.trains}

    def close(self) -> None:
        """Delete the folder and let go of the memory. Processes that live on notice nothing."""
        # A reading that is stuck must not hold up the exit, which closes the descriptors anyway.
        is_idle = self._lock.acquire(timeout=_CLOSE_PATIENCE_S)
        memory, folder, processes = self.memory, self.folder, self._processes
        self.memory = self.folder = self._processes = None
        if is_idle:
            self._lock.release()
            if processes:
                processes.close()
            if memory:
                memory.close()
        if folder:
            folder.remove()

    def _refreshed(self, check_identity: bool = False) -> RecordingProcesses:
        if self._processes is None:
            from hangdoctor.collect.probe_reader.processes import RecordingProcesses

            self._processes = RecordingProcesses(self.memory, self.folder)
        processes = self._processes
        processes.refresh(check_identity)
        return processes
