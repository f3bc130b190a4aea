"""When to sample a job whose counters stand still. A sample costs tens of milliseconds for each process.

Soon and twice when the job has just gone quiet, which is how a deadlock looks, and ever more rarely otherwise.
"""

from __future__ import annotations

from collections.abc import Callable

TICK_S = 0.5
FIRST_LOOK_S = 1.0
_FIRST_BUSY_LOOK_S = 3.0
_LONGEST_INTERVAL_S = 30.0
# Below this share of a core, the whole job counts as quiet.
_QUIET_SHARE = 0.05
_LOOKS_FOR_A_PROOF = 3
# A healthy job may go quiet every few seconds, so early looks are rationed: this many, and one more each period.
_EARLY_LOOKS, _EARLY_LOOK_PERIOD_S = 12.0, 20.0


class Schedule:
    """Times are the watchdog's own."""

    def __init__(self, cpu_seconds: Callable[[], float]) -> None:
        self._cpu_seconds = cpu_seconds
        self._ration, self._rationed_at = _EARLY_LOOKS, 0.0
        self.start_over(0.0)

    def start_over(self, now: float) -> None:
        """Note that the counters moved."""
        self.looked_at: float | None = None
        # When the job last used the CPU.
        self.loud_at = self._counted_at = now
        self._cpu: tuple[float, float] | None = None
        self._quiet_looks = 0

    @property
    def has_begun(self) -> bool:
        """Return whether anything was measured since the counters moved."""
        return self.looked_at is not None or self._cpu is not None

    def note_look(self, now: float) -> None:
        self.looked_at = now
        self._quiet_looks += 1

    def is_due(self, now: float, usual_gap_s: float, timeout_s: float) -> bool:
        silent_s = now - self._counted_at
        longest_s = min(timeout_s / 4, _LONGEST_INTERVAL_S)
        if silent_s < min(max(FIRST_LOOK_S, 2 * usual_gap_s), timeout_s / 2) - TICK_S:
            return False
        if self._is_quiet(now) and self._quiet_looks < _LOOKS_FOR_A_PROOF and self._take_ration(now):
            return True
        if self.looked_at is None:
            return silent_s >= min(max(_FIRST_BUSY_LOOK_S, 2 * usual_gap_s), 2 * longest_s)
        return now - self.looked_at >= min(max(silent_s / 3, FIRST_LOOK_S), longest_s)

    def _is_quiet(self, now: float) -> bool:
        earlier, self._cpu = self._cpu, (now, self._cpu_seconds())
        if earlier is None:
            return False
        # The total falls when a process ends, which is activity too.
        if not 0 <= self._cpu[1] - earlier[1] < _QUIET_SHARE * (now - earlier[0]):
            self.loud_at, self._quiet_looks = now, -1
        return self.loud_at < now

    def _take_ration(self, now: float) -> bool:
        self._ration = min(self._ration + (now - self._rationed_at) / _EARLY_LOOK_PERIOD_S, _EARLY_LOOKS)
        self._rationed_at = now
        if self._ration < 1:
            return False
        self._ration -= 1
        return True
