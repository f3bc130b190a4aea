"""Joins what each process recorded of itself with what its parent recorded of it."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from hangdoctor.collect.probe_reader.counter_file import CounterFile
from hangdoctor.collect.probe_reader.event_log import ProbeLog
from hangdoctor.collect.system.signals import signal_name, signal_names
from hangdoctor.libraries.paths import installed_at
from hangdoctor.model.base import Record
from hangdoctor.model.cluster import Rendezvous
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Creation, Ending, Failure, Fork, Termination, ThreadRecord, Usage
from hangdoctor.model.ranks import Deferred, Group
from hangdoctor.model.reach import Scope
from hangdoctor.model.snapshot import Process
from hangdoctor.redact import mask_message

# Children known only from their parent's records, for each of: ended well, ended badly.
_UNPROBED_KEPT = 24
# The probe has cut each message of a chain of causes already.
_MESSAGE_LENGTH = 2200
_START_UP_S = 1.0


class ProcessRecords(NamedTuple):
    """One process's records."""

    pid: int
    started_at: float
    # When it was found to be gone.
    ended_at: float | None
    counters: CounterFile
    log: ProbeLog
    zombie: bool = False


class Start(Record, frozen=True):
    """A process's first event."""

    python: str = ""
    cwd: str = ""
    # The interpreter's arguments that say what it runs.
    program: tuple[str, ...] = ()


class _Identity(Record, frozen=True):
    parent: int | None = None
    name: str = ""
    target: str = ""


class _Child(Record, frozen=True):
    pid: int
    at: float
    name: str = ""
    target: str = ""
    start_method: str = ""
    started_from: tuple[Frame, ...] = ()
    scope: Scope | None = None


class _Exit(Record, frozen=True):
    at: float
    returncode: int
    pid: int = 0
    program: str = ""


class _Stack(Record, frozen=True):
    frames: tuple[Frame, ...] = ()


class _Rank(Record, frozen=True):
    source: str
    rank: int
    world_size: int | None = None


def assemble(all_records: Sequence[ProcessRecords]) -> dict[int, Process]:
    """Return the processes by pid, given their records oldest first. A reused pid means its latest holder."""
    latest = {records.pid: records for records in all_records}
    # A pid that an unprobed process has taken over must not make that process look dead.
    latest = {pid: records for pid, records in latest.items() if records.ended_at is None or not psutil.pid_exists(pid)}
    processes = {pid: _from_own_records(records) for pid, records in latest.items()}
    for records in latest.values():
        _add_parents_records(records, processes)
    for pid, process in processes.items():
        parent = processes.get(process.parent or 0)
        if process.fork and parent:
            processes[pid] = replace(process, fork=_with_origins(process.fork, parent))
    ranks = {pid: rank for pid, records in latest.items() if (rank := records.log.one("rank", _Rank))}
    for pid, rank in ranks.items():
        if _is_own_rank(pid, ranks, processes):
            processes[pid] = replace(processes[pid], rank=rank.rank, world_size=rank.world_size)
    return processes


def without_library_creations(process: Process) -> Process:
    """Return an annotated history less what a library made. The probe takes any package that is run for the user's."""

    def is_library(frame: Frame) -> bool:
        return not frame.user and bool(frame.module or installed_at(frame.file))

    return replace(process, creations=tuple(c for c in process.creations if not any(map(is_library, c.frames[:1]))))


def _from_own_records(records: ProcessRecords) -> Process:
    log = records.log
    start, identity = log.one("start", Start) or Start(), log.one("identity", _Identity) or _Identity()
    fork, own_exit = log.one("fork", Fork), log.one("exit", _Exit)
    rendezvous = log.one("rendezvous", Rendezvous)
    ending = None
    if own_exit and (records.ended_at or records.zombie):
        ending = _ending(own_exit)
    elif records.ended_at:
        ending = Ending(at=records.ended_at)
    threads = log.keyed("thread", ThreadRecord) | log.keyed("ended thread", ThreadRecord)
    live = [thread for thread in threads.values() if thread.ended_at is None]
    ended = [thread for thread in threads.values() if thread.ended_at is not None]
    failures = sorted(log.all("failure", Failure), key=lambda failure: failure.at or 0)
    return Process(
        pid=records.pid,
        parent=identity.parent or records.counters.parent or None,
        name=identity.name,
        python=start.python,
        started_at=records.started_at,
        probed=True,
        target=identity.target,
        fork=fork,
        exiting=records.counters.exiting,
        alarm=records.counters.alarm,
        handlers=dict.fromkeys(signal_names(records.counters.handled_signals)),
        ending=ending,
        failures=tuple(
            replace(failure, message=mask_message(failure.message, _MESSAGE_LENGTH)) for failure in failures
        ),
        # Idents are reused, so the live come last and win in a table by ident.
        thread_records=(*ended, *live),
        creations=log.all("creation", Creation),
        usages=log.all("usage", Usage),
        group=log.one("group", Group),
        deferred=log.all("deferred", Deferred),
        sigterm_set_from=(log.one("sigterm", _Stack) or _Stack()).frames,
        rendezvous=rendezvous and replace(rendezvous, address=mask_message(rendezvous.address, 200)),
    )


def _add_parents_records(records: ProcessRecords, processes: dict[int, Process]) -> None:
    children = {child.pid: child for child in records.log.all("child", _Child)}
    exits = sorted(records.log.all("ended child", _Exit), key=lambda seen: seen.at)
    unprobed = [seen for seen in exits if seen.pid not in processes and not psutil.pid_exists(seen.pid)]
    good, bad = [seen for seen in unprobed if not seen.returncode], [seen for seen in unprobed if seen.returncode]
    # Ordinary terminations must not crowd out a crash.
    bad.sort(key=lambda seen: seen.returncode != -signal.SIGTERM)
    for seen in good[-_UNPROBED_KEPT:] + bad[-_UNPROBED_KEPT:]:
        command = (seen.program,) if seen.program else ()
        processes[seen.pid] = Process(pid=seen.pid, parent=records.pid, command=command, ending=_ending(seen))
    for seen in exits:
        process = processes.get(seen.pid)
        if process and process.ending and (process.started_at or 0) <= seen.at:
            # A parent may look long after the fact.
            at = min(seen.at, process.ending.at or seen.at)
            processes[seen.pid] = replace(process, ending=replace(_ending(seen), at=at))
    for key, call in records.log.keyed("terminated", Termination).items():
        process = processes.get(int(key)) if key.isdecimal() else None
        # A child may be ended before its own records begin.
        if process and (process.started_at or 0) <= call.at + _START_UP_S:
            processes[process.pid] = replace(process, terminated=call)
        elif process is None and key.isdecimal() and psutil.pid_exists(int(key)):
            processes[int(key)] = Process(int(key), records.pid, terminated=call)
    ended_at = {seen.pid: seen.at for seen in exits}
    for pid, child in children.items():
        process = processes.get(pid)
        if process is None or child.at <= ended_at.get(pid, 0) < (process.started_at or 0):
            continue
        processes[pid] = replace(
            process,
            parent=records.pid,
            name=process.name or child.name,
            target=process.target or child.target,
            start_method=child.start_method,
            started_from=child.started_from,
            scope=child.scope,
        )


def _ending(seen: _Exit) -> Ending:
    if seen.returncode >= 0:
        return Ending(at=seen.at, status=seen.returncode)
    return Ending(at=seen.at, signal=signal_name(-seen.returncode))


def _with_origins(fork: Fork, parent: Process) -> Fork:
    origins = {thread.tid: thread for thread in parent.thread_records}
    threads = [
        replace(thread, target=origin.target, started_from=origin.started_from, scope=origin.scope)
        if (origin := origins.get(thread.tid))
        else thread
        for thread in fork.left_behind
    ]
    return replace(fork, left_behind=tuple(threads))


def _is_own_rank(pid: int, ranks: dict[int, _Rank], processes: dict[int, Process]) -> bool:
    rank = ranks[pid]
    if rank.source == "group":
        return True
    # A rank's workers and helpers inherit its variables.
    ancestor = processes.get(processes[pid].parent or 0)
    inherited = ranks.get(ancestor.pid) if ancestor else None
    if inherited and inherited.rank == rank.rank and inherited.source in (rank.source, "group"):
        return False
    # Under srun, the task may be a launcher whose children are the ranks.
    return rank.source != "SLURM_PROCID" or all(
        other.source == rank.source for child, other in ranks.items() if processes[child].parent == pid
    )
