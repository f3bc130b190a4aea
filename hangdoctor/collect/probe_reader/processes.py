"""Which processes keep records in a channel, and what is kept of those that ended."""

from __future__ import annotations

import contextlib
import sys
import time
from dataclasses import replace

import psutil

from hangdoctor.collect.probe_reader.counter_file import CounterFile, parse_counters
from hangdoctor.collect.probe_reader.event_log import ProbeLog
from hangdoctor.collect.probe_reader.history import ProcessRecords
from hangdoctor.collect.probe_reader.regions import Folder, Region, SharedMemory
from hangdoctor.model.snapshot import Counters
from hangdoctor.probe import protocol

# For trainers, and for each way in which others end, so that respawned workers cannot push out the one that crashed.
_ENDED_KEPT, _ENDED_BYTES = 48, 1_500_000
_LAST_COUNTS_S = 10.0
# Asking whether a pid exists is nearly free. Asking whether it is still the same process is not.
_IDENTITY_CHECK_S = 30.0
# Two threads that append at once may leave the log's recorded end an entry short.
_LOG_SLACK, _LOG_READS = 8192, 3
# In /proc/PID/stat, counted from the field after the program's name.
_STACK_START_FIELD = 25
# Most of a large job is workers that never train. Past their first seconds, only a few of them are read at each tick.
_SMALL_JOB, _NEW_S, _IN_TURN, _LONGEST_ROUND = 8, 5.0, 2, 32


class Member:
    """A live process's region."""

    def __init__(self, region: Region, started_ns: int) -> None:
        self.region, self.pid = region, region.pid
        self.started_ns, self.started_at = started_ns, started_ns / 1e9
        self.counters = CounterFile()
        self.admitted_at = time.monotonic()
        self._log, self._log_version = ProbeLog(b""), (0, 0)
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(self.pid)

    def exists(self, check_identity: bool) -> bool:
        if check_identity and self._process:
            return self._process.is_running()
        return psutil.pid_exists(self.pid)

    def is_zombie(self) -> bool:
        try:
            return self._process is not None and self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def read_counters(self) -> bool:
        """Read them again. Return False, and keep the earlier ones, if another program has taken the region over."""
        counters = parse_counters(self.region.read(0, protocol.COUNTERS_BYTES), self.counters)
        if counters.started_ns == self.started_ns:
            self.counters = counters
        return counters.started_ns == self.started_ns

    def records(self, ended_at: float | None) -> ProcessRecords:
        if self.read_counters():
            self._read_log()
        return ProcessRecords(self.pid, self.started_at, ended_at, replace(self.counters, data=b""), self._log)

    def _read_log(self) -> None:
        region = self.region
        for _ in range(_LOG_READS):
            rewrites, end = version = region.word(protocol.LOG_REWRITES), region.word(protocol.LOG_END)
            if version == self._log_version:
                return
            data = region.read(protocol.LOG_AT, max(0, min(end - protocol.LOG_AT + _LOG_SLACK, protocol.LOG_BYTES)))
            if rewrites % 2 == 0 and rewrites == region.word(protocol.LOG_REWRITES):
                self._log, self._log_version = ProbeLog(data.rstrip(b"\0")), version
                return


class RecordingProcesses:
    """The live processes, and a bounded history of the ended ones, whose regions it frees."""

    def __init__(self, memory: SharedMemory | None, folder: Folder | None) -> None:
        self.members: dict[int, Member] = {}
        # How many times any process has gone to a rendezvous, less those of the members.
        self.past_rendezvous = 0
        self._memory, self._folder = memory, folder
        # Regions that no probe writes to, yet or any more, each with the start time that is no news.
        self._unclaimed: dict[int, tuple[Region, int]] = {}
        self._names: set[str] = set()
        self._ended: dict[str, list[ProcessRecords]] = {}
        self._last_counts: dict[int, tuple[float, dict[int, Counters]]] = {}
        self._identities_checked = time.monotonic()
        self._probed_stacks: set[bytes] = set()
        self._turn = 0
        self._stamp: int | None = None

    def counts(self) -> dict[int, dict[int, Counters]]:
        """Return the counts as last read, by pid and thread id, with those of processes that have just ended."""
        counts = {pid: threads for pid, (_, threads) in self._last_counts.items()}
        return counts | {pid: member.counters.threads for pid, member in self.members.items()}

    def all_records(self) -> list[ProcessRecords]:
        """Return every process's records, oldest first."""
        all_records = [records for kept in self._ended.values() for records in kept]
        all_records += [member.records(None)._replace(zombie=member.is_zombie()) for member in self.members.values()]
        return sorted(all_records, key=lambda records: records.started_at)

    def refresh(self, check_identity: bool = False) -> None:
        """Take in the processes that have started, retire those that have ended, and read the counters of the rest."""
        now = time.monotonic()
        check_identity = check_identity or now - self._identities_checked > _IDENTITY_CHECK_S
        self.admit()
        self._read(list(self.members.values()), check_identity)
        if check_identity:
            self._identities_checked = now

    def refresh_some(self) -> None:
        """Refresh at a cost that hardly grows with the number of workers. Their counts may be some seconds old."""
        if len(self.members) <= _SMALL_JOB:
            self.refresh()
            return
        self.admit(only_if_grown=True)
        members, settled = list(self.members.values()), time.monotonic() - _NEW_S
        # The first is the command, whose items count as progress too.
        due, in_turn = members[:1], list[Member]()
        for member in members[1:]:
            (due if member.counters.trains or member.admitted_at > settled else in_turn).append(member)
        self._turn += 1
        turns = max(1, min(len(in_turn) // _IN_TURN, _LONGEST_ROUND))
        self._read(due + in_turn[self._turn % turns :: turns], False)
        if len(self.members) < len(members):
            # Workers tend to end together.
            self.refresh()

    def _read(self, members: list[Member], check_identity: bool) -> None:
        for member in members:
            is_there = member.exists(check_identity) and member.read_counters()
            if not is_there or (check_identity and self._has_left_probe(member)):
                self._retire(member)
        self._admit_unclaimed()
        now = time.monotonic()
        while self._last_counts and now - next(iter(self._last_counts.values()))[0] > _LAST_COUNTS_S:
            del self._last_counts[next(iter(self._last_counts))]

    def admit(self, only_if_grown: bool = False) -> None:
        """Take in the processes that have started."""
        if self._memory and ((stamp := self._memory.stamp()) != self._stamp or not only_if_grown):
            self._stamp = stamp
            for pid in list(self._memory.pids()):
                if pid not in self.members and pid not in self._unclaimed:
                    self._unclaimed[pid] = self._memory.region(pid), 0
        if self._folder:
            files = self._folder.files()
            for name in sorted(files.keys() - self._names, key=files.__getitem__):
                if region := self._folder.take(name, files[name][1]):
                    self._replace(region)
                    self._names.add(name)
            self._names &= files.keys()
        self._admit_unclaimed()

    def close(self) -> None:
        for region in [*(m.region for m in self.members.values()), *(r for r, _ in self._unclaimed.values())]:
            if region.path:
                region.free()

    def _replace(self, region: Region) -> None:
        """Take in a process's new file. It may have had another before an exec, or its pid may have been another's."""
        if member := self.members.get(region.pid):
            self._retire(member)
        if earlier := self._unclaimed.get(region.pid):
            earlier[0].free()
        self._unclaimed[region.pid] = region, 0

    def _admit_unclaimed(self) -> None:
        for pid, (region, known_ns) in list(self._unclaimed.items()):
            # In this order, since a process may start to report and end between the two.
            exists = psutil.pid_exists(pid)
            if (started_ns := region.word(protocol.STARTED)) not in (0, known_ns):
                self.members[pid] = Member(self._unclaimed.pop(pid)[0], started_ns)
                self.members[pid].read_counters()
            elif not exists:
                self._unclaimed.pop(pid)[0].free()
                self._stamp = None

    def _has_left_probe(self, member: Member) -> bool:
        """Return whether a process has called exec, and now runs a program without the probe."""
        if sys.platform != "linux":
            return False
        try:
            # A stack starts at another address after each exec, and at the same one in a fork.
            with open(f"/proc/{member.pid}/stat", "rb", buffering=0) as file:
                stack = file.read(1024).rpartition(b")")[2].split()[_STACK_START_FIELD]
            if stack == b"0" or stack in self._probed_stacks:
                return False
            with open(f"/proc/{member.pid}/maps", "rb") as file:
                maps = file.read()
        except (OSError, IndexError):
            return False
        if maps and b" %d " % member.region.inode not in maps:
            return True
        if len(self._probed_stacks) > 4 * len(self.members):
            self._probed_stacks.clear()
        self._probed_stacks.add(stack)
        return False

    def _retire(self, member: Member) -> None:
        records, counters = member.records(time.time()), member.counters
        del self.members[member.pid]
        self._unclaimed[member.pid] = member.region, member.started_ns
        self.past_rendezvous += counters.rendezvous
        self._last_counts.pop(member.pid, None)
        if counters.threads:
            self._last_counts[member.pid] = (time.monotonic(), counters.threads)
        fate = "failed" if counters.failed else "clean" if counters.exiting else "vanished"
        kept = self._ended.setdefault("trainer" if counters.meters else fate, [])
        kept.append(records)
        while len(kept) > _ENDED_KEPT or (len(kept) > 1 and sum(records.log.size for records in kept) > _ENDED_BYTES):
            # The first to fail is often the cause of the rest.
            del kept[min(4, len(kept) - 2)]
