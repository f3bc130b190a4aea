"""A job's batches and steps over the last minutes, for `hangdoctor status`."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median_high
from typing import TYPE_CHECKING, Literal, NamedTuple

from hangdoctor.collect.slowdown.sampler import UNITS
from hangdoctor.model.status import Rate

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import CounterFile

_KEPT_S = 600.0
# The present rate is measured over this many seconds, or units if those take longer.
_PRESENT_S, _PRESENT_UNITS = 10.0, 10
_INTERVALS, _INTERVAL_S, _INTERVAL_UNITS = 60, 2.0, 4
_TREND = 1.25


class Totals(NamedTuple):
    steps: int = 0
    batches: int = 0
    marks: int = 0
    waited_s: float = 0.0


class Pace:
    """Ranks make the same steps, so a job's totals are those of its furthest process. Any thread may read them."""

    def __init__(self) -> None:
        self.totals = Totals()
        self._readings: deque[tuple[float, Totals]] = deque()
        # The job's totals when each live process joined, so that one which follows another adds to them.
        self._bases: dict[int, Totals] = {}
        self._waits_for_loader = False

    def note(self, trainers: Mapping[int, CounterFile], now: float) -> None:
        if trainers.keys() != self._bases.keys():
            base = next((base for pid, base in self._bases.items() if pid in trainers), self.totals)
            self._bases = {pid: self._bases.get(pid, base) for pid in trainers}
        for pid, counters in trainers.items():
            waited_s = sum(meter.waited_by(now) for meter in counters.meters)
            own = counters.total("steps"), counters.total("batches"), counters.total("marks"), waited_s
            parts = zip(self.totals, self._bases[pid], own, strict=True)
            self.totals = Totals._make(max(so_far, base + added) for so_far, base, added in parts)
            # The waits of a thread that reads ahead need not hold up the one that steps.
            stepping = counters.threads.get(counters.thread_with("steps") or -1)
            self._waits_for_loader = bool(counters.meters) and (not stepping or bool(stepping.asked))
        if trainers or self._readings:
            self._readings.append((now, self.totals))
            while now - self._readings[0][0] > _KEPT_S:
                self._readings.popleft()

    def rate(self) -> Rate | None:
        readings = tuple(self._readings)
        count = next((count for count in UNITS if getattr(self.totals, count)), None)
        if not count:
            return None
        # What came before the first of them was start-up.
        counts = [(at, float(value)) for at, totals in readings if (value := getattr(totals, count))]
        if len(counts) < 2:
            return None
        began_at, now = counts[0][0], counts[-1][0]
        gap_s = _usual_gap_s(counts)
        present_at = max(now - max(_PRESENT_S, _PRESENT_UNITS * gap_s), began_at)
        per_second = _slope(counts, present_at, now)
        earlier = _slope(counts, began_at, present_at) if present_at - began_at >= (now - present_at) / 2 else None
        interval_s = max((now - began_at) / _INTERVALS, _INTERVAL_S, _INTERVAL_UNITS * gap_s)
        edges = [now - n * interval_s for n in reversed(range(int((now - began_at) / interval_s) + 1))]
        history = tuple(_slope(counts, start, end) for start, end in pairwise(edges))
        return Rate(UNITS[count], per_second, earlier, _trend(per_second, earlier), history, round(interval_s, 2))

    def data_wait(self) -> float | None:
        """Return the recent share of time spent waiting for a loader."""
        waits = [(at, totals.waited_s) for at, totals in tuple(self._readings)]
        if not (self._waits_for_loader and waits[1:]):
            return None
        now = waits[-1][0]
        return round(min(_slope(waits, max(now - 3 * _PRESENT_S, waits[0][0]), now), 1.0), 3)


def _usual_gap_s(counts: Sequence[tuple[float, float]]) -> float:
    moves = [later for earlier, later in pairwise(counts) if later[1] > earlier[1]]
    gaps = [(later[0] - earlier[0]) / (later[1] - earlier[1]) for earlier, later in pairwise([counts[0], *moves])]
    return median_high(gaps) if gaps else 0.0


def _slope(points: Sequence[tuple[float, float]], start: float, end: float) -> float:
    return float(f"{(_value_at(points, end) - _value_at(points, start)) / (end - start):.4g}") if end > start else 0.0


def _value_at(points: Sequence[tuple[float, float]], at: float) -> float:
    index = min(max(bisect_left(points, (at,)), 1), len(points) - 1)
    (start, low), (end, high) = points[index - 1], points[index]
    return low + (high - low) * (at - start) / (end - start) if end > start else high


def _trend(present: float, earlier: float | None) -> Literal["rising", "steady", "falling"] | None:
    if earlier is None:
        return None
    return "rising" if present > _TREND * earlier else "falling" if earlier > _TREND * present else "steady"
