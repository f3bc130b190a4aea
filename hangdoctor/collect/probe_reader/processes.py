"""Which processes keep records in a channel's folder, and what is kept of those that ended."""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import replace

import psutil

from hangdoctor.collect.probe_reader.counter_file import CounterFile, read_counter_file
from hangdoctor.collect.probe_reader.event_log import ProbeLog
from hangdoctor.collect.probe_reader.history import ProcessRecords
from hangdoctor.model.snapshot import Counters
from hangdoctor.probe import protocol

_COUNTER_FILE = re.compile(rf"(\d{{1,9}})-(\d{{1,20}}){re.escape(protocol.COUNTERS_SUFFIX)}")
# For trainers, and for each way in which others end, so that respawned workers cannot push out the one that crashed.
_ENDED_KEPT, _ENDED_BYTES = 48, 1_500_000
_LAST_COUNTS_S = 10.0
# Asking whether a pid exists is nearly free. Asking whether it is still the same process is not.
_IDENTITY_CHECK_S = 30.0
# Two changes to a folder within this time may leave it with one time stamp.
_COARSEST_STAMP_S = 2.0
# Most of a large job is workers that never train. Past their first seconds, only a few of them are read at each tick.
_SMALL_JOB, _NEW_S, _IN_TURN, _LONGEST_ROUND = 8, 5.0, 2, 32


class Member:
    """A live process's files."""

    def __init__(self, folder: str, pid: int, nanoseconds: int) -> None:
        self.pid, self.started_at = pid, nanoseconds / 1e9
        self.stem = os.path.join(folder, f"{pid}-{nanoseconds}")
        self.counters = CounterFile()
        self.admitted_at = time.monotonic()
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)

    def exists(self, check_identity: bool) -> bool:
        if check_identity and self._process:
            return self._process.is_running()
        return psutil.pid_exists(self.pid)

    def is_zombie(self) -> bool:
        try:
            return self._process is not None and self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def read_counters(self) -> CounterFile:
        self.counters = read_counter_file(self.stem + protocol.COUNTERS_SUFFIX, self.counters)
        return self.counters

    def records(self, ended_at: float | None) -> ProcessRecords:
        counters = self.read_counters()
        try:
            with open(self.stem + protocol.LOG_SUFFIX, "rb") as file:
                lines = file.read(16 * protocol.LOG_BYTES)
        except OSError:
            lines = b""
        return ProcessRecords(
            self.pid, self.started_at, ended_at, replace(counters, data=b""), ProbeLog(lines + counters.last_words)
        )

    def delete(self) -> None:
        for suffix in (
            protocol.COUNTERS_SUFFIX,
            protocol.LOG_SUFFIX,
            protocol.LOG_SUFFIX + ".new",
            protocol.ANSWER_SUFFIX,
        ):
            with contextlib.suppress(OSError):
                os.unlink(self.stem + suffix)


class RecordingProcesses:
    """The live processes, and a bounded history of the ended ones, whose files it deletes."""

    def __init__(self, folder: str) -> None:
        self.members: dict[int, Member] = {}
        self._folder = folder
        self._names: set[str] = set()
        self._ended: dict[str, list[ProcessRecords]] = {}
        self._last_counts: dict[int, tuple[float, dict[int, Counters]]] = {}
        self._identities_checked = time.monotonic()
        self._turn = 0
        # The folder's time stamp, and when that was first seen.
        self._changed, self._listed_at = (0, 0.0), 0.0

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
        self._admit_new_files()
        self._read(list(self.members.values()), check_identity)
        if check_identity:
            self._identities_checked = now

    def refresh_some(self) -> None:
        """Refresh at a cost that hardly grows with the number of workers. Their counts may be some seconds old."""
        if len(self.members) <= _SMALL_JOB:
            self.refresh()
            return
        if self._may_have_new_files():
            self._admit_new_files()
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
            if member.exists(check_identity):
                member.read_counters()
            else:
                self._retire(member)
        now = time.monotonic()
        while self._last_counts and now - next(iter(self._last_counts.values()))[0] > _LAST_COUNTS_S:
            del self._last_counts[next(iter(self._last_counts))]

    def _may_have_new_files(self) -> bool:
        with contextlib.suppress(OSError):
            if (stamp := os.stat(self._folder).st_mtime_ns) != self._changed[0]:
                self._changed = stamp, time.monotonic()
        return self._listed_at <= self._changed[1] + _COARSEST_STAMP_S

    def _admit_new_files(self) -> None:
        try:
            self._listed_at = time.monotonic()
            names = set(os.listdir(self._folder))
        except OSError:
            return
        matches = filter(None, map(_COUNTER_FILE.fullmatch, names - self._names))
        self._names = names
        for nanoseconds, pid in sorted((int(match[2]), int(match[1])) for match in matches):
            if pid in self.members:
                # It called exec, or its pid was given to another.
                self._retire(self.members[pid])
            self.members[pid] = Member(self._folder, pid, nanoseconds)

    def _retire(self, member: Member) -> None:
        records, counters = member.records(time.time()), member.counters
        member.delete()
        del self.members[member.pid]
        self._last_counts.pop(member.pid, None)
        if counters.threads:
            self._last_counts[member.pid] = (time.monotonic(), counters.threads)
        fate = "failed" if counters.failed else "clean" if counters.exiting else "vanished"
        kept = self._ended.setdefault("trainer" if counters.meters else fate, [])
        kept.append(records)
        while len(kept) > _ENDED_KEPT or (len(kept) > 1 and sum(records.log.size for records in kept) > _ENDED_BYTES):
            # The first to fail is often the cause of the rest.
            del kept[min(4, len(kept) - 2)]
