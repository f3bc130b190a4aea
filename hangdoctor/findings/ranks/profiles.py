"""Compares the stacks of slow ranks with those of quick ones, to find the line that takes the difference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from hangdoctor.libraries.frames import function_of, is_at, user_frames
from hangdoctor.libraries.rank_waits import UNRECORDED_CALLS, WORK_WAIT
from hangdoctor.libraries.spec import Place
from hangdoctor.model.dataloader import Sample
from hangdoctor.model.frames import Frame

_FEWEST_HITS = 2
# In standard errors.
_CLEAR = 2.0


class ExtraLine(NamedTuple):
    """A line at which slow ranks were seen more often than quick ones."""

    frame: Frame
    # The slow ranks' samples there, most frequent first, and how often the quick ones were at work there.
    samples: list[Sample]
    quick_hits: int
    # The difference between the shares of their samples, and whether it is too large to be chance.
    share: float
    is_clear: bool


def count(samples: Iterable[Sample]) -> int:
    return sum(sample.count for sample in samples)


def is_clearly_more(hits: int, of: int, other_hits: int, other_of: int) -> bool:
    """Return whether one share of samples exceeds another by more than chance."""
    if not (of and other_of):
        return False
    pooled = (hits + other_hits) / (of + other_of)
    return hits / of - other_hits / other_of > _CLEAR * sqrt(pooled * (1 - pooled) * (1 / of + 1 / other_of))


def may_wait(sample: Sample) -> bool:
    """Return whether a stack is one at which a rank can wait for another."""
    innermost = sample.frames[0]
    called = {call.method for call in innermost.calls} if innermost.user else {function_of(innermost)}
    return is_at(innermost, Place.DISTRIBUTED) or is_at(innermost, Place.BACKWARD) or WORK_WAIT in called


def _blocked(sample: Sample) -> int:
    """Return how many of a stack's samples seem to be waits for another rank, of any kind."""
    # Elsewhere, as in backward(), the same stack also computes.
    if is_at(sample.frames[0], Place.COLLECTIVE_API):
        return sample.count
    return sample.count - sample.running if may_wait(sample) else 0


def blocked_unrecorded(sample: Sample) -> int:
    """Return how many of them may be in a call such as `recv`, of which gloo's flight recorder knows nothing."""
    innermost = sample.frames[0]
    if innermost.user:
        return _blocked(sample)
    is_recorded = is_at(innermost, Place.COLLECTIVE_API) and function_of(innermost) not in UNRECORDED_CALLS
    return _blocked(sample) if is_at(innermost, Place.DISTRIBUTED) and not is_recorded else 0


def extra_lines(slow: Sequence[Sample], quick: Sequence[Sample]) -> list[ExtraLine]:
    """Return the user's lines at which slow ranks spend more of their time, the largest difference first."""
    of_slow, of_quick = by_line(slow), by_line(quick)
    slow_count, quick_count = count(slow), max(count(quick), 1)
    lines = []
    for place, samples in of_slow.items():
        hits, quick_hits = _at_work(samples), _at_work(of_quick.get(place, []))
        share = hits / slow_count - quick_hits / quick_count
        if hits >= _FEWEST_HITS and share > 0:
            samples.sort(key=lambda sample: -sample.count)
            is_clear = is_clearly_more(hits, slow_count, quick_hits, quick_count)
            lines.append(ExtraLine(_line(samples[0]), samples, quick_hits, share, is_clear))
    return sorted(lines, key=lambda line: -line.share)


def _at_work(samples: Iterable[Sample]) -> int:
    return sum(sample.count - _blocked(sample) for sample in samples)


def _line(sample: Sample) -> Frame:
    return next(iter(user_frames(sample.frames)), sample.frames[0])


def by_line(samples: Iterable[Sample]) -> dict[tuple[str, int], list[Sample]]:
    lines = defaultdict(list)
    for sample in samples:
        frame = _line(sample)
        lines[frame.file, frame.line].append(sample)
    return lines
