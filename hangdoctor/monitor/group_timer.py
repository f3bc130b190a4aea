"""Follows the timeouts of the collectives that ranks wait in, so that a report comes before one of them runs out."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hangdoctor.analyze.group_timeouts import TimedWait

# A slow rank may come until the very end, so a report is due only this long before it, plus the time for two samples.
_MARGIN_S, _SAMPLES = 3.0, 2


class GroupTimer:
    """Times are on the watchdog's clock."""

    def __init__(self) -> None:
        self._began_at: dict[Hashable, float] = {}
        # When a report is due, and the timeout that makes it so.
        self._due: tuple[float, float] | None = None

    def note(self, waits: Iterable[TimedWait], now: float, not_before: float, sample_s: float) -> None:
        """Take in a sample that took so long. A new wait of unknown age is taken to have begun at `not_before`."""
        earlier, self._began_at = self._began_at, {}
        due = []
        for key, timeout_s, age_s in waits:
            began_at = self._began_at[key] = earlier.get(key, not_before) if age_s is None else now - age_s
            margin_s = min(_MARGIN_S + _SAMPLES * sample_s, timeout_s / 2)
            due.append((began_at + timeout_s - margin_s, timeout_s))
        self._due = min(due, default=None)

    def clear(self) -> None:
        self._began_at, self._due = {}, None

    def remaining_s(self, now: float) -> float:
        """Return the time until a report is due, which is infinite if no timeout is followed."""
        due = self._due
        return due[0] - now if due else math.inf

    def running_out(self, now: float) -> float | None:
        """Return the length of a timeout that is about to run out."""
        return self._due[1] if self._due and now >= self._due[0] else None
