"""Follows the probe's counters: whether the job moved, how fast it usually does, and which threads stand still."""

from __future__ import annotations

import time
from collections import deque
from statistics import median

from hangdoctor.model.snapshot import Counters

_MAX_POINTS = 240
_GAPS_KEPT = 20
_ZERO = Counters()

JobCounters = dict[int, dict[int, Counters]]


class Progress:
    """Times are on the watchdog's clock, which stands still while the job is suspended."""

    def __init__(self) -> None:
        self.counters: JobCounters = {}
        self.points: tuple[tuple[float, int], ...] = ()
        self._total = 0
        self._has_trained = False
        self._spacing_s = 0.0
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._moved_at: dict[tuple[int, int], float] = {}
        self._counted_at: float | None = None

    @property
    def usual_gap_s(self) -> float | None:
        gaps = tuple(self._gaps)
        return median(gaps) if gaps else None

    def update(self, counters: JobCounters, now: float, roots: list[int]) -> str:
        """Return what counted as progress since the previous update: `batch`, `step`, `mark`, `item` and so on."""
        gains = {"batch": 0, "step": 0, "mark": 0, "item": 0}
        moved_at = {}
        for pid, threads in counters.items():
            if not threads:
                continue
            earlier = self.counters.get(pid, {})
            # Totals, since the counts of ended threads move to thread 0.
            for name, field in (("batch", "batches"), ("step", "steps"), ("mark", "marks")):
                gains[name] += max(_total(threads, field) - _total(earlier, field), 0)
            for tid, counts in threads.items():
                before = earlier.get(tid, _ZERO)
                trains = bool(tid) and counts.show_training
                if trains:
                    moved_at[pid, tid] = self._moved_at.get((pid, tid), now) if counts == before else now
                is_commands_main_thread = tid == pid and pid in roots[:1]
                # Other threads' items count only if a sample finds them on the wait chain.
                if trains or is_commands_main_thread:
                    gains["item"] += max(counts.items - before.items, 0)
        if moved_at and not self._has_trained:
            # The first request for a batch ends the start-up.
            self._has_trained, gains["request"] = True, 1
        self.counters, self._moved_at = counters, moved_at
        if counted := gains["batch"] or gains["step"] or gains["mark"]:
            if self._counted_at is not None:
                self._gaps.append((now - self._counted_at) / counted)
            self._counted_at = now
            self._record(gains["batch"] + gains["step"] + gains["mark"])
        return next((name for name, gain in gains.items() if gain), "")

    def newest_standstill(self, now: float, after_s: float) -> float | None:
        """Return the latest time at which a training thread stopped, among those still for at least `after_s`."""
        return max((at for at in self._moved_at.values() if now - at >= after_s), default=None)

    def _record(self, gain: int) -> None:
        self._total += gain
        points, point = self.points, (round(time.time(), 2), self._total)
        # The last point is always the latest; it stays only once it is far enough from the one before.
        if len(points) > 1 and points[-1][0] - points[-2][0] < self._spacing_s:
            points = points[:-1]
        if len(points) >= _MAX_POINTS:
            points = points[::2]
            self._spacing_s = (point[0] - points[0][0]) / len(points)
        self.points = (*points, point)


def _total(threads: dict[int, Counters], field: str) -> int:
    return sum(getattr(counts, field) for counts in threads.values())
