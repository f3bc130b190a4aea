"""The supervisors of one job tell each other how stuck they are, through notes in the shared report folder.

Each judges its own machine by its own clock, and a hang is called only when all agree. The folder may be on NFS: a note
has one writer and is replaced by a rename, no time of another machine is ever compared, and since any call may hang,
they are all made on threads that nobody waits for without a deadline.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from hangdoctor.background import BackgroundCall
from hangdoctor.cluster.identity import digest, machine_of
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.model.base import HangdoctorError, Record
from hangdoctor.model.cluster import Machine
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.store import SNAPSHOT, RunFolder

NOTES = ".machines"
# A note that has not changed for this long is from a machine that is down, or has lost the folder.
SILENT_S = 30.0
_ROUND_S, _BEAT_S = 0.5, 2.0
# A job that is on one machine is looked at this often, in case its watchdog does not tell of a rendezvous.
_ALONE_S = 10.0
_READS_PER_S = 100
_NOTE_BYTES = 1 << 16
# How long to wait for the others' snapshots: of a hang, and when the job is ending anyway.
_GATHER_S, _GATHER_AT_END_S = 20.0, 3.0
_LOADING_S = 20.0


class Standing(IntEnum):
    """How stuck one machine's part of a job is, by its own evidence."""

    MOVING = 0
    LOOKS_STUCK = 1
    OVERDUE = 2
    REPORTED = 3
    ENDED = 4


class Note(Record, frozen=True):
    """What one supervisor writes for the others."""

    machine: Machine
    # Rises with every write, so that the others can tell that its writer lives.
    beat: int = 0
    standing: Standing = Standing.MOVING
    # How many hangs it has reported.
    hangs: int = 0
    # The verdict of the snapshot in its run's folder, until the job progresses again.
    filed: str = ""
    # After a restart: the note of its writer's previous attempt, which counts no more.
    replaces: str = ""


class _Heard(NamedTuple):
    note: Note
    # When it was seen to change. None for a note that was there before, and may be from an earlier run.
    at: float | None


class Peers:
    """The other machines of a job. `tell`, and the methods that answer yes or no, never block."""

    def __init__(
        self,
        folder: RunFolder,
        channel: Channel | None,
        environment: Mapping[str, str] = os.environ,
        clock: Callable[[], float] = time.monotonic,
        replaces: str = "",
    ) -> None:
        self._folder, self._channel, self._environment, self._clock = folder, channel, environment, clock
        self._replaces = replaces
        self.machine: Machine | None = None
        # Without a folder of the user's choice, snapshots still say whose they are, to be copied together later.
        self._shared = folder.chosen
        # The size of the probe's file of rendezvous marks, when it was last read.
        self._marks = 0
        self._standing, self._hangs, self._saved_verdict = Standing.MOVING, 0, ""
        self._has_last_word = False
        self._stalled_at = self._read_at = self._written_at = float("-inf")
        self._written: Note | None = None
        self._heard: dict[str, _Heard] = {}
        self._followed_calls: set[tuple[str, int]] = set()
        # The time of this machine's latest snapshot, and the others' snapshots that go with it.
        self._gathered: tuple[float | None, list[Snapshot]] | None = None
        self._lock = threading.Lock()
        self._has_news = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_exchanging, name="peers", daemon=True).start()

    def tell(self, standing: Standing) -> None:
        """Set the standing that this machine's next note will have."""
        if self._standing is Standing.ENDED or self._has_last_word:
            return
        if standing is Standing.MOVING and self._standing is not standing:
            self._saved_verdict = ""
        elif self._standing is Standing.MOVING:
            self._stalled_at = self._clock()
        if standing is Standing.REPORTED:
            self._hangs += self._standing is not standing
            self._followed_calls |= self._calls()
        self._standing = standing

    def notice_rendezvous(self) -> None:
        """Look at the job again soon, if its counters show a new rendezvous. Call it after they were read."""
        if self._channel and self._channel.rendezvous_count(fresh=False) != self._marks:
            self._has_news.set()

    def call_hang(self) -> None:
        """Have the others report too, whatever this machine's watchdog still tells."""
        self.tell(Standing.REPORTED)
        self._has_last_word = True

    def agree(self, standing: Standing) -> bool:
        """Return whether every machine that is heard from is at least this stuck."""
        # Notes that were read before this machine stalled are out of date. A folder that stays silent is given up on.
        awaits_fresh_notes = self._read_at < self._stalled_at and self._clock() - self._stalled_at < SILENT_S
        if self.machine and self._shared and awaits_fresh_notes:
            return False
        return all(note.standing >= standing for note in self._live_notes().values())

    def are_all_heard(self) -> bool:
        """Return whether every rank or every machine of the job has a live note."""
        if not (own := self.machine):
            return False
        machines = [own, *(note.machine for note in self._live_notes().values())]
        ranks = {rank for machine in machines for rank in machine.ranks}
        has_all_ranks = own.world_size and len(ranks) >= own.world_size
        has_all_machines = own.count and len(machines) >= own.count
        return bool(has_all_ranks or has_all_machines)

    def has_called_hang(self) -> bool:
        """Return whether another machine has reported a hang that this one has not joined in yet."""
        return bool(self._calls() - self._followed_calls)

    def is_hung_elsewhere(self) -> bool:
        """Return whether another machine is reporting a hang, whether or not this one has joined in."""
        return bool(self._calls())

    def exchange(self, listen: bool = False) -> None:
        """Write this machine's note and read the others', as far as either is due. Raises OSError, and may hang."""
        self.identify()
        with self._lock:
            if not (machine := self.machine) or not self._shared:
                return
            notes = self._notes_of(machine)
            first = self._written is None or self._written.machine.job != machine.job
            due = self._clock() - self._read_at >= len(self._heard) / _READS_PER_S
            self._write(notes, machine)
            # While this machine progresses, the others' state changes nothing here.
            if first or (due and (listen or self._standing is not Standing.MOVING)):
                self._read(notes, machine.job, first)

    def identify(self) -> None:
        """Find out which job this is, if a process has gone to a rendezvous since the last time."""
        if not self._channel:
            return
        with contextlib.suppress(OSError):
            if (marks := self._channel.rendezvous_count()) != self._marks:
                self.machine = machine_of(self._channel.histories().values(), self._environment)
                self._marks = marks

    def stamped(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot that says which part of which job it shows."""
        return replace(snapshot, machines=(self.machine,)) if self.machine else snapshot

    def joined(self, snapshot: Snapshot, *, ended: bool = False) -> Snapshot:
        """Offer this machine's snapshot to the others, and return it merged with those of theirs that come in time."""
        if ended:
            self.identify()
        snapshot = self.stamped(snapshot)
        if not snapshot.machines or not self._shared:
            return snapshot
        from hangdoctor.cluster.merge import merge

        if ended:
            self._standing = Standing.ENDED
        elif snapshot.watch.verdict == "ok":
            return snapshot
        if not self._gathered or self._gathered[0] != snapshot.taken_at:
            patience_s = _patience_s(snapshot.watch, ended)
            self._gathered = snapshot.taken_at, []
            with contextlib.suppress(OSError):
                BackgroundCall(lambda: self._gather(snapshot, patience_s)).result(patience_s + _GATHER_AT_END_S)
                self._gathered = snapshot.taken_at, BackgroundCall(lambda: self._load(snapshot)).result(_LOADING_S)
        if snapshot.watch.verdict == "ok" and not self._gathered[1]:
            return snapshot
        return merge([snapshot, *self._gathered[1]])

    def close(self) -> None:
        """Leave a last note, so that nobody waits to hear from this machine."""
        self._standing = Standing.ENDED
        if self._written and self._written.standing is not Standing.ENDED:
            with contextlib.suppress(OSError):
                BackgroundCall(self.exchange).result(_GATHER_AT_END_S)

    def still_running(self) -> set[str]:
        """Return the notes of the machines that are heard from, and have not ended their part."""
        return {name for name, note in self._live_notes().items() if note.standing is not Standing.ENDED}

    def wait_for_end(self, names: set[str], patience_s: float, hurried: Callable[[], bool]) -> None:
        """Wait until the writers of some notes have closed too, or fallen silent."""
        deadline = time.monotonic() + patience_s
        while names & self.still_running() and time.monotonic() < deadline and not hurried():
            time.sleep(_ROUND_S / 2)
            with contextlib.suppress(OSError):
                BackgroundCall(self._listen).result(_GATHER_AT_END_S)

    def _listen(self) -> None:
        # Without writing: to a new attempt, a note that changes is alive.
        with self._lock:
            if written := self._written:
                self._read(self._notes_of(written.machine), written.machine.job, first=False)

    def _notes_of(self, machine: Machine) -> Path:
        return self._folder.path.parent / NOTES / digest(machine.job)[:16]

    def _keep_exchanging(self) -> None:
        while self._standing is not Standing.ENDED:
            # Waking up twice a second would be a third of what watching a job costs.
            self._has_news.wait(_ROUND_S if self.machine else _ALONE_S)
            self._has_news.clear()
            # To the others, a failure here is silence, which makes them wait longer.
            with contextlib.suppress(Exception):
                self.exchange()

    def _live_notes(self) -> dict[str, Note]:
        now, heard = self._clock(), self._heard
        replaced = {self._replaces, *(note.replaces for note, _ in heard.values())}
        return {
            name: note
            for name, (note, at) in heard.items()
            if name not in replaced and at is not None and (note.standing is Standing.ENDED or now - at < SILENT_S)
        }

    def _calls(self) -> set[tuple[str, int]]:
        """Return the hangs that other machines are reporting, as the name of the note and the number of the hang."""
        notes = self._live_notes().items()
        return {(name, note.hangs) for name, note in notes if note.standing is Standing.REPORTED}

    def _write(self, notes: Path, machine: Machine) -> None:
        beat = self._written.beat if self._written else 0
        note = Note(machine, beat, self._standing, self._hangs, self._saved_verdict, self._replaces)
        if note == self._written and self._clock() - self._written_at < _BEAT_S:
            return
        note, name = replace(note, beat=note.beat + 1), self._folder.path.name
        notes.mkdir(parents=True, exist_ok=True)
        (notes / f".{name}").write_bytes(msgspec.json.encode(note))
        (notes / f".{name}").replace(notes / name)
        self._written, self._written_at = note, self._clock()

    def _read(self, notes: Path, job: str, first: bool) -> None:
        began, heard = self._clock(), {} if first else dict(self._heard)
        for name in os.listdir(notes):
            if name.startswith(".") or name == self._folder.path.name:
                continue
            # A note that was just replaced can give a stale handle; it is read again next round.
            with contextlib.suppress(OSError, msgspec.DecodeError), open(notes / name, "rb") as file:
                note = msgspec.json.decode(file.read(_NOTE_BYTES), type=Note)
                if note.machine.job == job and (name not in heard or heard[name].note != note):
                    heard[name] = _Heard(note, None if first else self._clock())
        self._heard = heard
        # The first reading only shows what was there before.
        self._read_at = self._read_at if first else began

    def _gather(self, snapshot: Snapshot, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        self._folder.write({SNAPSHOT: msgspec.json.encode(snapshot)})
        self._saved_verdict = snapshot.watch.verdict
        while True:
            self.exchange(listen=True)
            awaited = [
                note for note in self._live_notes().values() if not note.filed and note.standing < Standing.ENDED
            ]
            if not awaited or time.monotonic() >= deadline:
                return
            time.sleep(_ROUND_S / 2)

    def _load(self, own: Snapshot) -> list[Snapshot]:
        from hangdoctor.cluster.merge import load_share

        filed = {name: note.filed for name, note in self._live_notes().items() if note.filed}
        if own.watch.verdict == "ok" and set(filed.values()) <= {"ok"}:
            return []
        snapshots = []
        for name in sorted(filed):
            with contextlib.suppress(HangdoctorError):
                snapshots.append(load_share(self._folder.path.parent / name / SNAPSHOT, len(filed)))
        return [snapshot for snapshot in snapshots if snapshot.machines]


def _patience_s(watch: Watch, ended: bool) -> float:
    """Return how long to wait for the other machines' snapshots."""
    if watch.verdict == "ok":
        return 0.0
    return _GATHER_AT_END_S if ended or watch.ended_by else _GATHER_S
