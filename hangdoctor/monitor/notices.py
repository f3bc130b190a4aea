"""When to tell of a stall that is not a hang yet: once, and not at a pause that the job is known to survive."""

from __future__ import annotations

from collections.abc import Hashable

DEFAULT_NOTICE_S = 30.0
# A pause is news once it is this many times as long as one that the job has survived.
_STRETCH = 2
_MOST_PLACES = 256


class Notices:
    """Times are on the watchdog's clock. `after_s` is exact, but for pauses at the same place; None is the default."""

    def __init__(self, after_s: float | None) -> None:
        self._after_s = after_s
        self._is_told = False
        # Since when nothing on the wait chain has worked, and where the training threads stood meanwhile.
        self._quiet_since: float | None = None
        self._place: Hashable = None
        self._survived: dict[Hashable, float] = {}
        self._longest_stall_s = 0.0

    def note_quiet(self, since: float, place: Hashable) -> None:
        """Take in a sample in which the job only waits. `since` counts if it was not quiet already."""
        self._quiet_since = since if self._quiet_since is None else self._quiet_since
        self._place = place

    def note_work(self, now: float) -> None:
        """Take in a sign of work, which ends a pause but not the stall."""
        if self._quiet_since is None:
            return
        lasted_s, self._quiet_since = now - self._quiet_since, None
        self._survived[self._place] = max(self._survived.get(self._place, 0.0), lasted_s)
        if len(self._survived) > _MOST_PLACES:
            del self._survived[min(self._survived, key=self._survived.__getitem__)]

    def note_progress(self, now: float, stalled_s: float) -> None:
        self.note_work(now)
        self._longest_stall_s, self._is_told = max(self._longest_stall_s, stalled_s), False

    def note_held(self) -> None:
        self._quiet_since = None

    def note_told(self) -> None:
        self._is_told = True

    def is_due_for_waiting(self, now: float) -> bool:
        if self._is_told or self._quiet_since is None:
            return False
        after_s = self._after_s or max(DEFAULT_NOTICE_S, _STRETCH * max(self._survived.values(), default=0.0))
        return now - self._quiet_since >= max(after_s, _STRETCH * self._survived.get(self._place, 0.0))

    def is_due_for_working(self, stalled_s: float, stall_timeout_s: float) -> bool:
        after_s = max(stall_timeout_s, self._after_s or 0, _STRETCH * self._longest_stall_s)
        return not self._is_told and stalled_s >= after_s
