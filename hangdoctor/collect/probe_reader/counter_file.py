"""Reads the counters that the probe keeps for one process."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hangdoctor.model.snapshot import Counters
from hangdoctor.probe import protocol

_HEADER = struct.Struct(f"{protocol.HEADER_BYTES // protocol.WORD}q")
_SLOT = struct.Struct(f"{protocol.SLOT_BYTES // protocol.WORD}q")
_METER = struct.Struct(f"{protocol.METER_BYTES // protocol.WORD}d")

Count = Literal["batches", "steps", "marks"]


class Meter(NamedTuple):
    """One DataLoader's totals. Times are seconds that its consumer waited, in waits that have ended."""

    batches: float
    waited_s: float
    # On the monotonic clock, or 0 while nobody waits.
    waiting_since: float
    longest_s: float
    epochs: float
    # Epochs over a dataset that an earlier epoch had used.
    repeats: float
    # The parts of waited_s spent on each epoch's first batches, and on ending its workers.
    opening_s: float
    closing_s: float

    def waited_by(self, now: float) -> float:
        """Return `waited_s` with the wait that is still open."""
        return self.waited_s + (now - self.waiting_since if self.waiting_since else 0.0)


@dataclass(frozen=True)
class CounterFile:
    """The counters of a process's region at one moment."""

    data: bytes = b""
    started_ns: int = 0
    parent: int = 0
    threads: dict[int, Counters] = field(default_factory=dict)
    # Whether any thread has done more than take items from queues.
    trains: bool = False
    phases: tuple[tuple[str, float], ...] = ()
    meters: tuple[Meter, ...] = ()
    modules_address: int = 0
    responder_tid: int = 0
    alarm: bool | None = None
    handled_signals: int = 0
    handlers_address: int = 0
    exiting: bool = False
    failed: bool = False
    rendezvous: int = 0

    def total(self, count: Count) -> int:
        return sum(getattr(counted, count) for counted in self.threads.values())

    def thread_with(self, count: Count) -> int | None:
        """Return the first live thread that has counted any of a kind."""
        return next((tid for tid, counted in self.threads.items() if tid and getattr(counted, count)), None)


def parse_counters(data: bytes, previous: CounterFile) -> CounterFile:
    """Return what the start of a region holds, or `previous` if it is unchanged or not whole."""
    if len(data) < protocol.COUNTERS_BYTES or data == previous.data:
        return previous
    header = _HEADER.unpack_from(data)
    threads = _threads(data, max(0, min(header[protocol.SLOTS_USED], protocol.SLOTS)))
    return CounterFile(
        data=data,
        started_ns=header[protocol.STARTED],
        parent=header[protocol.PARENT],
        threads=threads,
        trains=any(each.asked or each.batches or each.steps or each.marks for each in threads.values()),
        phases=_phases(data) if header[protocol.HAS_PHASES] else (),
        meters=_meters(data, max(0, min(header[protocol.METERS_USED], protocol.METERS))),
        modules_address=header[protocol.MODULES_ADDRESS],
        responder_tid=header[protocol.RESPONDER],
        alarm=None if header[protocol.ALARM] == protocol.UNKNOWN_ALARM else bool(header[protocol.ALARM]),
        handled_signals=header[protocol.HANDLED_SIGNALS],
        handlers_address=header[protocol.HANDLERS_ADDRESS],
        exiting=bool(header[protocol.EXITING]),
        failed=bool(header[protocol.FAILED]),
        rendezvous=header[protocol.RENDEZVOUS],
    )


def _threads(data: bytes, used: int) -> dict[int, Counters]:
    totals: dict[int, tuple[int, ...]] = {}
    for slot in _SLOT.iter_unpack(data[protocol.SLOTS_AT : protocol.SLOTS_AT + used * protocol.SLOT_BYTES]):
        if any(slot):
            # The kernel may give a new thread the id of one that ended.
            earlier = totals.get(slot[protocol.TID])
            totals[slot[protocol.TID]] = tuple(map(sum, zip(earlier, slot, strict=True))) if earlier else slot
    return {
        tid: Counters(
            asked=slot[protocol.ASKED],
            batches=slot[protocol.BATCHES],
            steps=slot[protocol.STEPS],
            marks=slot[protocol.MARKS],
            items=slot[protocol.ITEMS],
        )
        for tid, slot in totals.items()
    }


def _meters(data: bytes, used: int) -> tuple[Meter, ...]:
    rows = _METER.iter_unpack(data[protocol.METERS_AT : protocol.METERS_AT + used * protocol.METER_BYTES])
    return tuple(map(Meter._make, rows))


def _phases(data: bytes) -> tuple[tuple[str, float], ...]:
    phases = []
    for index in reversed(range(protocol.PHASES)):
        at = protocol.PHASES_AT + index * protocol.PHASE_BYTES
        seconds, _, name = data[at : at + protocol.PHASE_BYTES].rstrip(b"\0").decode(errors="ignore").partition(" ")
        try:
            phases.append((name, float(seconds)))
        except ValueError:
            continue
    return tuple(phases)
