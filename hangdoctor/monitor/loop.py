"""The loop that watches a job, under `run`, the sidecar and `attach` alike."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.monitor.events import AdviceDue, Event, Hang, RanksLost
from hangdoctor.monitor.measurements import Measurements
from hangdoctor.monitor.pace import Pace
from hangdoctor.monitor.rank_watch import RankWatch
from hangdoctor.monitor.schedule import Deadline
from hangdoctor.monitor.watchdog import Outlook, Watchdog

# Gets a failure inside hangdoctor, and a sentence on what it costs the user.
OnError = Callable[[Exception, str], None]


def _raise(error: Exception, _consequence: str) -> NoReturn:
    raise error


class Monitor:
    """Ticks a watchdog and takes measurements. One thread runs `events`; any thread may call the other methods.

    With a `deadline`, every tick takes a sample, at the deadline's pace. Otherwise the watchdog samples when it needs
    to. If `on_error` returns, the loop goes on.
    """

    def __init__(
        self,
        watchdog: Watchdog,
        *,
        measurements: Measurements | None = None,
        ranks: RankWatch | None = None,
        deadline: Deadline | None = None,
        on_error: OnError = _raise,
    ) -> None:
        self._watchdog, self._measurements, self._ranks = watchdog, measurements, ranks
        self._deadline, self._on_error = deadline, on_error
        self._lock = threading.Lock()
        self._stopped = False

    def events(self, wait: Callable[[float], object]) -> Iterator[Event]:
        """Yield the events of tick after tick. `wait` passes the seconds before each, and returns false to end."""
        while wait(self._rest_s()) and not self._stopped:
            yield from self.tick()

    def tick(self) -> Iterator[Event]:
        """Check on the job once. The watchdog's events come first, since measuring can take seconds."""
        for event in self._tick_watchdog():
            yield Hang(self.with_measurements(event.snapshot)) if isinstance(event, Hang) else event
        yield from self._measure()

    def stop(self) -> None:
        """Take no more samples."""
        self._stopped = True

    def hold(self) -> None:
        """Stop the timeouts for good. This never blocks."""
        self._watchdog.hold()

    @property
    def stall_snapshot(self) -> Snapshot | None:
        """The latest sample of the present stall, if the job is in one. This never blocks."""
        return self._watchdog.stall_snapshot

    def watch(self) -> Watch:
        """Return the job's progress so far, with no verdict. This never blocks."""
        return self._watchdog.watch()

    def outlook(self) -> Outlook:
        """Return the job's state, and when a hang would be called. This does not wait for a tick."""
        return self._watchdog.outlook()

    @property
    def pace(self) -> Pace:
        return self._measurements.pace if self._measurements else Pace()

    def glance(self) -> Snapshot:
        """Return the job's stacks, which changes nothing for the watchdog."""
        with self._lock:
            return self._watchdog.glance()

    def at_time_limit(self) -> Snapshot:
        """Return a fresh sample of a job whose time has run out."""
        with self._lock:
            return self.with_measurements(self._watchdog.at_time_limit())

    def final(self, exit_status: int) -> Snapshot:
        """Return what is known of the job after its end."""
        with self._lock:
            return self.with_measurements(self._watchdog.final(exit_status))

    def final_loss(self) -> RanksLost | None:
        """Return the ranks that died in the latest stall of a job that has ended. A tick may not have seen it."""
        # A tick that is stuck must not hold up the end of a job that has no such stall.
        if not (self._ranks and self._ranks.has_stall):
            return None
        with self._lock:
            self._ranks.check()
            return self._ranks.loss

    def with_measurements(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot with the memory use and the loaders' timing as they are now."""
        try:
            return self._measurements.added_to(snapshot) if self._measurements else snapshot
        except Exception as error:
            self._on_error(error, "the timing of loaders and ranks is left out")
            return snapshot

    def _rest_s(self) -> float:
        return self._deadline.next_rest_s() if self._deadline else self._watchdog.rest_s

    def _tick_watchdog(self) -> list[Event]:
        try:
            with self._lock:
                return self._reviewed(self._watchdog.tick(must_sample=self._deadline is not None))
        except Exception as error:
            self._on_error(error, "the watchdog failed, so a hang may go unnoticed")
            return []

    def _reviewed(self, events: list[Event]) -> list[Event]:
        if not self._ranks:
            return events
        try:
            return self._ranks.review(events, self.stall_snapshot, self._counted)
        except Exception as error:
            self._on_error(error, "a rank's death may go unnoticed")
            return events

    def _counted(self) -> int:
        points = self.watch().progress
        return points[-1][1] if points else 0

    def _measure(self) -> list[Event]:
        if not self._measurements or self._stopped:
            return []
        try:
            with self._lock:
                self._measurements.tick()
                is_due = not self.stall_snapshot and self._measurements.advice_is_due()
        except Exception as error:
            self._on_error(error, "memory and timing are not measured")
            return []
        return [AdviceDue()] if is_due else []
