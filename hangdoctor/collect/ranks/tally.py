"""Adds up, moment by moment, how long each rank was late and how long it waited."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterable

from hangdoctor.collect.ranks.comparison import Position, compare
from hangdoctor.collect.ranks.readings import Reading
from hangdoctor.model.rank_times import Spells
from hangdoctor.probe import protocol
from hangdoctor.probe.protocol import READING_PERIOD_S

# About two minutes' worth, for which one rank that holds the GIL can put off the comparison without any loss.
_READINGS_KEPT = 1024


class _Spells:
    def __init__(self) -> None:
        self._position: Position | None = None
        self._length = 0
        self._counts = Counter[int]()

    def add(self, position: Position) -> None:
        # A moment that could not be judged does not cut a spell in two.
        if position == self._position:
            self._counts[self._length] -= 1
            if not self._counts[self._length]:
                del self._counts[self._length]
        else:
            self._position, self._length = position, 0
        self._length += 1
        self._counts[self._length] += 1

    def frozen(self) -> Spells:
        # A copy, since a tick may run meanwhile.
        return Spells(tuple((length * READING_PERIOD_S, n) for length, n in sorted(dict(self._counts).items()) if n))


class Account:
    """One rank's totals, and its readings that have not been compared yet."""

    def __init__(self) -> None:
        self.readings: deque[Reading] = deque(maxlen=_READINGS_KEPT)
        self.late, self.waiting = _Spells(), _Spells()
        self.unexplained_s = 0.0


class Tally:
    """The ranks of one machine."""

    def __init__(self) -> None:
        self.accounts: dict[int, Account] = {}
        self.watched_s = 0.0
        self.on_device = False
        self._period = 0

    def add(self, rank: int, readings: Iterable[Reading]) -> None:
        if rank not in self.accounts:
            self.accounts[rank] = Account()
        self.accounts[rank].readings.extend(readings)

    def settle(self, live: Collection[int], world_size: int) -> None:
        """Compare the live ranks at each moment that all of them have passed."""
        queues = {rank: self.accounts[rank].readings for rank in live}
        while len(queues) > 1 and all(queues.values()):
            # Moments at which no rank took a reading, as in a suspended job, do not count.
            earliest = min(queue[0].at for queue in queues.values())
            self._period = max(self._period, protocol.period_after(earliest) - 1)
            moment, following = protocol.moment(self._period), protocol.moment(self._period + 1)
            if any(queue[-1].at < following for queue in queues.values()):
                return
            self._count(moment, queues, len(queues) >= world_size)
            self._period += 1
            for queue in queues.values():
                while queue[0].at < following:
                    queue.popleft()

    def _count(self, moment: float, queues: dict[int, deque[Reading]], sees_all: bool) -> None:
        for queue in queues.values():
            while queue[0].at < moment:
                queue.popleft()
        standing = compare(moment, queues, sees_all)
        self.watched_s += READING_PERIOD_S
        self.on_device = self.on_device or any(
            group >= protocol.ON_DEVICE for rank in standing.unexplained for group in queues[rank][0].groups
        )
        for rank, position in standing.late.items():
            self.accounts[rank].late.add(position)
        for rank, position in standing.waiting.items():
            self.accounts[rank].waiting.add(position)
        for rank in standing.unexplained:
            self.accounts[rank].unexplained_s += READING_PERIOD_S
