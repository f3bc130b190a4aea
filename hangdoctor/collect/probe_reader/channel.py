"""The supervisor's end of the probe: a private folder where each process of the job keeps its records.

A channel is made before the job starts, so whatever is slow to import waits until the first reading.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hangdoctor.collect.system.ptrace_access import needs_responders
from hangdoctor.probe import protocol

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import CounterFile, Meter
    from hangdoctor.collect.probe_reader.history import ProcessRecords
    from hangdoctor.collect.probe_reader.processes import RecordingProcesses
    from hangdoctor.model.snapshot import Counters, Process


class Phase(NamedTuple):
    """An open `hangdoctor.expect` block."""

    pid: int
    name: str
    seconds: float


class ServerAddress(NamedTuple):
    """A process's thread that answers requests."""

    tid: int
    # The path of the process's files, less their suffix.
    stem: str


class Channel:
    """Reads what the probe writes, from any thread. Disk and memory stay bounded while it is asked now and then."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._lock = threading.Lock()
        self._processes: RecordingProcesses | None = None

    @classmethod
    def create(cls) -> Channel:
        """Return a channel in a new private folder. Raises OSError if none can be made."""
        # What tempfile.mkdtemp does, less its imports.
        chosen = filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP")))
        errors = []
        for parent in (*chosen, "/tmp", "/var/tmp", "/dev/shm"):
            folder = os.path.join(parent, f"hangdoctor-{os.urandom(8).hex()}")
            try:
                os.mkdir(folder, 0o700)
            except OSError as error:
                errors.append(error)
            else:
                return cls(folder)
        raise errors[0]

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Return `base` with what starts the probe in every Python process, and lets this one's children read it."""
        if needs_responders():
            self.request_responders()
        return {**base, **protocol.injection(str(self.folder), os.getpid(), base.get("PYTHONPATH", ""))}

    def name_user_packages(self, names: Sequence[str]) -> None:
        """Tell the probe which installed packages are the user's, before it starts. Raises OSError."""
        if names:
            (self.folder / protocol.USER_PACKAGES).write_text(" ".join(names), encoding="utf-8")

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
        """Return a live process's counter file, which has the addresses of `sys.modules` and of its handlers."""
        with self._lock:
            # A sample asks for every process, so a refresh each time would make it quadratic.
            member = (self._processes and self._processes.members.get(pid)) or self._refreshed().members.get(pid)
            return member.read_counters() if member else None

    def responders(self) -> dict[int, ServerAddress]:
        """Return the responder of each live process that has one."""
        with self._lock:
            members = self._refreshed().members.items()
            return {pid: ServerAddress(tid, m.stem) for pid, m in members if (tid := m.counters.responder_tid)}

    def request_responders(self) -> None:
        """Have each process start its responder: a new one at once, a running one at its next thread or child."""
        with suppress(OSError):
            (self.folder / protocol.RESPONDERS_WANTED).touch()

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

    def close(self) -> None:
        """Delete the folder. Processes that live on notice nothing."""
        import shutil

        # A process may add a file between the listing and the removal.
        for _ in range(3):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _refreshed(self, check_identity: bool = False) -> RecordingProcesses:
        if self._processes is None:
            from hangdoctor.collect.probe_reader.processes import RecordingProcesses

            self._processes = RecordingProcesses(str(self.folder))
        self._processes.refresh(check_identity)
        return self._processes
