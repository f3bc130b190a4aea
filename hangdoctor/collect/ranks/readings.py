"""Reads the ring in which a rank's probe notes how far it has got in each process group."""

from __future__ import annotations

import struct
from typing import NamedTuple

from hangdoctor.probe import protocol

_WRITTEN = struct.Struct(f"{protocol.READINGS_WRITTEN * protocol.WORD}xq")
_READING = struct.Struct(f"2q{protocol.GROUPS * protocol.GROUP_FIELDS}i")


class Reading(NamedTuple):
    """One rank at one time."""

    at: float
    # By a group's id: its last collective that the rank has begun, and the last that has ended.
    groups: dict[int, tuple[int, int]]


def written(counters: bytes) -> int:
    """Return how many readings a process has ever taken, given the start of its region."""
    return int(_WRITTEN.unpack_from(counters)[0]) if counters else 0


def readings_since(counters: bytes, known: int) -> list[Reading]:
    """Return the readings after the first `known`, as far as the ring still has them."""
    total, found = written(counters), []
    # The probe may be writing over the oldest two.
    for number in range(max(known, total - protocol.READINGS + 2), total):
        at = protocol.READINGS_AT + number % protocol.READINGS * protocol.READING_BYTES
        microseconds, count, *numbers = _READING.unpack_from(counters, at)
        starts = range(0, min(count, protocol.GROUPS) * protocol.GROUP_FIELDS, protocol.GROUP_FIELDS)
        found.append(Reading(microseconds / 1e6, {numbers[n]: (numbers[n + 1], numbers[n + 2]) for n in starts}))
    return found
