"""Decides which ranks are slow: late time after time, by more than chance, and of their own doing."""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt
from statistics import median

from hangdoctor.findings.ranks.profiles import blocked_unrecorded, count, is_clearly_more, may_wait
from hangdoctor.model.rank_times import RankTime, RankTimes

_SHARE, _LOSS_S, _RUN_S = 0.15, 3.0, 5.0
# Lateness is no chance if it outweighs the rank's own waits by so many standard errors. A few long spells cannot do
# that, so it is also enough that they far outweigh its long waits.
_STANDARD_ERRORS = 3.0
_LONG_S, _FEWEST_LONG, _OUTWEIGHS = 0.5, 3, 5
# A rank is named beside the slowest if it is late for this much of that one's time.
_ALSO_SLOW = 0.4
# No device has so much work queued that a wait of this length costs nothing.
_DRAINS_DEVICE_S = 3.0
# Queueing for a core is taken for the reason once it explains this much, unless the rank also computes more.
_QUEUED = 0.3
# That is so many times the others' use of a core, and so much of a core more.
_MORE_CPU, _LEAST_CPU = 1.3, 0.03
# So many samples would be expected to show a wait before their showing none means anything.
_EXPECTED_WAITS = 5
# The numbers alone can blame a victim, so no rank is named whose stacks were not seen.
_FEWEST_SAMPLES = 2


def slow_ranks(times: RankTimes) -> list[RankTime]:
    """Return the ranks that the others wait for, the slowest first."""
    ordered = sorted(times.ranks, key=lambda rank: -rank.excess_s)
    quick = [rank for rank in ordered if rank.excess_s < 0]
    if times.watched_s < _RUN_S or not quick:
        return []
    # The quickest half, since ranks that are slow too may be among the others.
    quick = quick[len(quick) // 2 :]
    often_late = [rank for rank in ordered if _is_often_late(times, rank) and not _lacks_cores(times, rank, quick)]
    late = [
        rank for rank in often_late if count(rank.samples) >= _FEWEST_SAMPLES and not _is_held_up(times, rank, quick)
    ]
    if not late or not _is_slowest(times, late[0]) or _go_on_working(times, late[0], quick):
        return []
    return [rank for rank in late if _own_s(times, rank) >= _ALSO_SLOW * _own_s(times, late[0])]


def _is_large(times: RankTimes, rank: RankTime, seconds: float) -> bool:
    return seconds > 0 and seconds >= _SHARE * times.usual_s(rank)


def _is_often_late(times: RankTimes, rank: RankTime) -> bool:
    return rank.late.seconds >= _LOSS_S and _is_large(times, rank, rank.late.recurring().seconds)


def _passed_on_s(times: RankTimes, rank: RankTime) -> float:
    """Return the time in which a rank waited for another in a way that only its stacks show."""
    return times.watched_s * sum(map(blocked_unrecorded, rank.samples)) / count(rank.samples)


def _own_s(times: RankTimes, rank: RankTime) -> float:
    return rank.late.recurring().seconds - _passed_on_s(times, rank)


def _is_held_up(times: RankTimes, rank: RankTime, quick: Sequence[RankTime]) -> bool:
    """Return whether a rank's stacks show that it is only another victim."""
    if not _is_large(times, rank, _own_s(times, rank)):
        return True
    # gloo numbers a rank's sends and receives with its collectives, so one that made fewer seems to be behind.
    waits, samples = count(filter(may_wait, rank.samples)), count(rank.samples)
    if times.on_device or _computes_more(rank, quick) or waits / samples < rank.late.seconds / times.watched_s / 2:
        return False
    theirs = [sample for other in quick for sample in other.samples]
    return not is_clearly_more(count(filter(may_wait, theirs)), count(theirs), waits, samples)


def _computes_more(rank: RankTime, quick: Sequence[RankTime]) -> bool:
    usual = median(other.cpu_share or 0.0 for other in quick)
    return (rank.cpu_share or 0.0) >= max(_MORE_CPU * usual, usual + _LEAST_CPU)


def _is_slowest(times: RankTimes, rank: RankTime) -> bool:
    late, waiting = rank.late.recurring(), rank.waiting.recurring()
    excess_s = rank.excess_s - _passed_on_s(times, rank)
    error_s = sqrt(sum(seconds**2 * number for seconds, number in late.lengths + waiting.lengths))
    long_late, long_waiting = late.at_least(_LONG_S), waiting.at_least(_LONG_S)
    is_systematic = excess_s >= _STANDARD_ERRORS * error_s or (
        long_late.count >= _FEWEST_LONG and long_late.seconds >= max(_OUTWEIGHS * long_waiting.seconds, excess_s / 2)
    )
    # A rank that is itself in collectives for long may be held up by its device, or by a rank that is not seen.
    is_last = late.seconds >= 2 * rank.unexplained_s or (
        len(times.ranks) >= times.world_size and _is_large(times, rank, late.at_least(_DRAINS_DEVICE_S).seconds)
    )
    return _is_large(times, rank, excess_s) and is_systematic and is_last


def _lacks_cores(times: RankTimes, rank: RankTime, quick: Sequence[RankTime]) -> bool:
    """Return whether a rank may be late only because it gets its turn on a core after the others."""
    if rank.cpu_share is None:
        return True
    queued = rank.queued_share - median(other.queued_share for other in quick)
    behind_s = rank.excess_s - median(other.excess_s for other in quick)
    # Each second of lateness is in that twice: as its own, and as the others' waiting.
    return queued >= _QUEUED * behind_s / 2 / times.watched_s and not _computes_more(rank, quick)


def _go_on_working(times: RankTimes, rank: RankTime, quick: Sequence[RankTime]) -> bool:
    """Return whether the quick ranks begin collectives early and lose nothing, as with `async_op=True`."""
    samples = [sample for other in quick for sample in other.samples]
    expected = count(samples) * rank.excess_s / times.watched_s
    # With a device, a rank that waits spins, and at any line.
    return not times.on_device and expected >= _EXPECTED_WAITS and count(filter(may_wait, samples)) < expected / 5
