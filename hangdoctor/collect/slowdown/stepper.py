"""Turns one process's counters into the gaps between its steps."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple

from hangdoctor.collect.slowdown.series import Change, Gap, Series

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import Count, CounterFile

# The first that a process has counted is its step.
_COUNTS: tuple[Count, ...] = ("steps", "marks", "batches")


class _Reading(NamedTuple):
    at: float
    steps: int
    # Of each loader.
    batches: tuple[float, ...]


class Stepper:
    """Steps are compared only with those on the same loader, since another one is another stage of the job."""

    def __init__(self) -> None:
        self.count: Count = "batches"
        # The latest change of the loader that the steps go with now.
        self.change: Change | None = None
        self._last: _Reading | None = None
        self._gap_s = 0.0
        self._loader: int | None = None
        self._series: dict[int | None, Series] = {}

    def note(self, counters: CounterFile, now: float, memory: int) -> None:
        count, steps = next(((count, total) for count in _COUNTS if (total := counters.total(count))), (self.count, 0))
        if count != self.count:
            self.count, self.change, self._last, self._series = count, None, None, {}
        last = self._last
        if not steps or (last and steps == last.steps):
            return
        self._last = _Reading(now, steps, tuple(meter.batches for meter in counters.meters))
        if not last or steps < last.steps or now <= last.at:
            return
        earlier = dict(enumerate(last.batches))
        gains = {loader: batches - earlier.get(loader, 0) for loader, batches in enumerate(self._last.batches)}
        if any(gains.values()) and (self._loader is None or not gains.get(self._loader)):
            self._loader = max(gains, key=gains.__getitem__)
        own = 0.0 if self._loader is None else gains.get(self._loader, 0.0)
        series, self._gap_s = self._series.setdefault(self._loader, Series()), now - last.at
        if series.add(Gap(self._gap_s, steps - last.steps, sum(gains.values()), own), time.time(), steps, memory):
            self.change = series.change()

    def is_stepping(self, now: float) -> bool:
        """Return whether it is in a step as far as can be told, and not in a pause such as a checkpoint."""
        longest_s = max(1.5 * self.change.now.step_s, self._gap_s) if self.change else 0.0
        return self._last is not None and now - self._last.at <= longest_s
