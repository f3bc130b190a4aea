"""Which of one machine's ranks kept the others waiting, and what they did meanwhile."""

from __future__ import annotations

from hangdoctor.model.base import Record
from hangdoctor.model.dataloader import Sample


class Spells(Record, frozen=True):
    """Stretches of time, each at one collective. They are estimated from moments, so most short ones are not seen."""

    # (seconds, how many lasted so long), shortest first.
    lengths: tuple[tuple[float, int], ...] = ()

    @property
    def seconds(self) -> float:
        return sum(seconds * count for seconds, count in self.lengths)

    @property
    def count(self) -> int:
        return sum(count for _, count in self.lengths)

    def at_least(self, shortest_s: float) -> Spells:
        return Spells(tuple(length for length in self.lengths if length[0] >= shortest_s))

    def recurring(self) -> Spells:
        """Return all but the longest, which may be a download or a compilation that does not come again."""
        longest = [(seconds, count - 1) for seconds, count in self.lengths[-1:] if count > 1]
        return Spells((*self.lengths[:-1], *longest))


class RankTime(Record, frozen=True):
    """One rank, since the job's first optimizer step, or without one since its first collective."""

    rank: int
    pid: int
    # When other ranks were in a collective that it had not reached, and when it was one of those others.
    late: Spells = Spells()
    waiting: Spells = Spells()
    # When it was in a collective, and may have waited for its device or for a rank on another machine.
    unexplained_s: float = 0.0
    # The shares of the time for which its training thread was on a core, and queued for one.
    cpu_share: float | None = None
    queued_share: float = 0.0
    # That thread's stacks, taken at any point of a step: the innermost frames, and the user's.
    samples: tuple[Sample, ...] = ()

    @property
    def excess_s(self) -> float:
        """How much longer it was waited for than it waited, without the longest spell of each."""
        return self.late.recurring().seconds - self.waiting.recurring().seconds


class RankTimes(Record, frozen=True):
    """The ranks that one supervisor compared."""

    watched_s: float
    world_size: int
    ranks: tuple[RankTime, ...] = ()
    # Whether collectives run on a device, as NCCL's do, so that a rank goes on after it has begun one.
    on_device: bool = False

    def usual_s(self, rank: RankTime) -> float:
        """Return the time that `rank.excess_s` is a part of."""
        longest_s = sum(spells.seconds - spells.recurring().seconds for spells in (rank.late, rank.waiting))
        return self.watched_s - longest_s
