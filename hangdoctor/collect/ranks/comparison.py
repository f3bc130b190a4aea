"""Who waits for whom at one moment, from the ranks' readings. In doubt, nobody is late."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hangdoctor.collect.ranks.readings import Reading
from hangdoctor.probe.protocol import ON_DEVICE

# A reading that the GIL or the scheduler has held up for longer does not show that its rank waited at the moment.
_PUNCTUAL_S = 0.03
# One quick rank does not make all the others slow.
_WAITING_SHARE = 0.25

# A group's id, and the last collective that a rank has begun in it.
Position = tuple[int, int]


class Standing(NamedTuple):
    """The ranks at one moment."""

    late: dict[int, Position]
    waiting: dict[int, Position]
    # Those that are in a collective, and may wait for their device or for a rank that is not seen.
    unexplained: list[int]


class _Wait(NamedTuple):
    group: int
    begun: int
    ended: int

    def is_for(self, reading: Reading) -> bool:
        """Return whether a rank has yet to begin a collective that is under way."""
        # A subgroup's id may be another group's in another rank. Both bounds keep such groups apart.
        return self.group in reading.groups and self.ended <= reading.groups[self.group][0] < self.begun


def compare(moment: float, readings: Mapping[int, Sequence[Reading]], sees_all: bool) -> Standing:
    """Return how the ranks stood, given each one's readings from the moment on."""
    first = {rank: own[0] for rank, own in readings.items()}
    open_waits = {rank: _open_waits(reading) for rank, reading in first.items()}
    distinct = {wait for waits in open_waits.values() for wait in waits}
    for_others = {wait for wait in distinct if any(map(wait.is_for, first.values()))}
    waiting: dict[int, Position] = {}
    seen_at: dict[_Wait, float] = {}
    for rank, waits in open_waits.items():
        for wait in waits:
            if wait in for_others and first[rank].at - moment <= _PUNCTUAL_S:
                waiting[rank] = wait.group, wait.begun
                seen_at[wait] = min(first[rank].at, seen_at.get(wait, first[rank].at))
    unexplained = [
        rank for rank, waits in open_waits.items() if any(wait.group >= ON_DEVICE or not sees_all for wait in waits)
    ]
    late = {}
    if len(waiting) >= _WAITING_SHARE * len(readings):
        for rank in readings.keys() - waiting.keys() - set(unexplained):
            behind = _behind(readings[rank], seen_at)
            # gloo's collectives may end out of order, which leaves one that only seems open. Others have passed it.
            if behind and all(wait.group in behind and wait not in for_others for wait in open_waits[rank]):
                late[rank] = min(behind.items())
    return Standing(late, waiting if late else {}, unexplained)


def _open_waits(reading: Reading) -> list[_Wait]:
    return [_Wait(group, begun, ended) for group, (begun, ended) in reading.groups.items() if begun > ended]


def _behind(own: Sequence[Reading], seen_at: Mapping[_Wait, float]) -> dict[int, int]:
    """Return where a rank stood in each group in which it had still not arrived after another was seen to wait."""
    behind = {}
    for wait, at in seen_at.items():
        later = next((reading for reading in own if reading.at > at), None)
        if later and wait.is_for(later):
            behind[wait.group] = later.groups[wait.group][0]
    return behind
