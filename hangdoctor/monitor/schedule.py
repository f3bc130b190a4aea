"""When to sample a job. A sample costs tens of milliseconds for each process."""

from __future__ import annotations

import time
from collections.abc import Callable

TICK_S = 0.5
FIRST_SAMPLE_S = 1.0
_FIRST_BUSY_SAMPLE_S = 3.0
_LONGEST_INTERVAL_S = 30.0
_SAMPLES_PER_TIMEOUT = 4
# The first sample waits for this many of the usual gaps between batches.
_GAPS_BEFORE_SAMPLING = 2
# Later samples are apart by the time since the counters moved, divided by this.
_BACK_OFF = 3
# Below this share of a core, the whole job counts as quiet.
_QUIET_SHARE = 0.05
_SAMPLES_FOR_A_PROOF = 3
# A healthy job may go quiet every few seconds, so early samples have a budget: this many, and one more each period.
_EARLY_SAMPLES, _EARLY_SAMPLE_PERIOD_S = 12.0, 20.0

# Before a deadline, samples are apart by a share of the time so far, within these bounds.
_REST_SHARE, _SHORTEST_REST_S, _LONGEST_REST_S = 0.25, 0.75, 10.0
# The last rest is cut short to meet the deadline, but a sample needs some time to measure activity over.
_SHORTEST_LAST_REST_S = 0.25


class Schedule:
    """For a job whose counters stand still. Times are on the watchdog's clock.

    Samples come early when the job has just stopped using the CPU, as it does in a deadlock, and ever more rarely
    otherwise.
    """

    def __init__(self, cpu_seconds: Callable[[], float]) -> None:
        self._cpu_seconds = cpu_seconds
        self._budget, self._budget_at = _EARLY_SAMPLES, 0.0
        self.start_over(0.0)

    def start_over(self, now: float) -> None:
        """Note that the counters moved."""
        self.sampled_at: float | None = None
        self.used_cpu_at = self._counted_at = now
        # The time of the latest reading, and the job's CPU seconds then.
        self._cpu_reading: tuple[float, float] | None = None
        self._quiet_samples = 0

    @property
    def has_begun(self) -> bool:
        """Return whether anything was measured since the counters moved."""
        return self.sampled_at is not None or self._cpu_reading is not None

    def note_sample(self, now: float, has_proof: bool = False) -> None:
        self.sampled_at = now
        # Another early sample would only hold up the report.
        self._quiet_samples = _SAMPLES_FOR_A_PROOF if has_proof else self._quiet_samples + 1

    def is_due(self, now: float, usual_gap_s: float, timeout_s: float) -> bool:
        still_s = now - self._counted_at
        unusual_gap_s = _GAPS_BEFORE_SAMPLING * usual_gap_s
        earliest_s = min(max(FIRST_SAMPLE_S, unusual_gap_s), timeout_s / 2)
        # Telling whether the job is quiet takes two readings, so the first comes a tick early.
        if still_s < earliest_s - TICK_S:
            return False
        if self._is_quiet(now) and self._quiet_samples < _SAMPLES_FOR_A_PROOF and self._spend_budget(now):
            return True
        longest_interval_s = min(timeout_s / _SAMPLES_PER_TIMEOUT, _LONGEST_INTERVAL_S)
        if self.sampled_at is None:
            first_s = max(_FIRST_BUSY_SAMPLE_S, unusual_gap_s)
            return still_s >= min(first_s, 2 * longest_interval_s)
        interval_s = max(still_s / _BACK_OFF, FIRST_SAMPLE_S)
        return now - self.sampled_at >= min(interval_s, longest_interval_s)

    def _is_quiet(self, now: float) -> bool:
        cpu_s = self._cpu_seconds()
        earlier, self._cpu_reading = self._cpu_reading, (now, cpu_s)
        if earlier is None:
            return False
        earlier_at, earlier_cpu_s = earlier
        # The total falls when a process ends, which is activity too.
        if not 0 <= cpu_s - earlier_cpu_s < _QUIET_SHARE * (now - earlier_at):
            # The next sample still covers this activity, so it does not count towards a proof.
            self.used_cpu_at, self._quiet_samples = now, -1
        return self.used_cpu_at < now

    def _spend_budget(self, now: float) -> bool:
        earned = (now - self._budget_at) / _EARLY_SAMPLE_PERIOD_S
        self._budget, self._budget_at = min(self._budget + earned, _EARLY_SAMPLES), now
        if self._budget < 1:
            return False
        self._budget -= 1
        return True


class Deadline:
    """For a job that is watched only so many seconds: a sample at once, then ever more rarely, and one at the end."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds, self._clock = seconds, clock
        self._began_at: float | None = None

    @property
    def elapsed_s(self) -> float:
        """The time since the first sample began."""
        return 0.0 if self._began_at is None else self._clock() - self._began_at

    def next_rest_s(self) -> float:
        """Return how long to wait before the next sample. The first call starts the clock."""
        if self._began_at is None:
            self._began_at = self._clock()
            return 0.0
        rest_s = min(max(_REST_SHARE * self.elapsed_s, _SHORTEST_REST_S), _LONGEST_REST_S)
        remaining_s = max(self.seconds - self.elapsed_s, _SHORTEST_LAST_REST_S)
        return min(rest_s, remaining_s)
