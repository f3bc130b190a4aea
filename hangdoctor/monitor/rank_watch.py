"""Follows the ranks of a stall to their fate. A job also stirs when a rank dies, and that is no recovery."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace as replace_event

from msgspec.structs import replace

from hangdoctor.model.snapshot import Process, Snapshot, amend
from hangdoctor.monitor.events import Event, Hang, RanksLost, Recovered
from hangdoctor.monitor.teardown import still_running

# A rank that has given up prints its error and runs its clean-up first, which looks like progress for this long.
SETTLE_S = 5.0


class RankWatch:
    """Amends a watchdog's events. It costs nothing until ranks stall.

    `histories` returns what the probe knows of each process. `is_hung_elsewhere` tells whether another machine of the
    job has called a hang.
    """

    def __init__(
        self,
        histories: Callable[[], Mapping[int, Process]],
        is_hung_elsewhere: Callable[[], bool] = lambda: False,
        clock: Callable[[], float] = time.monotonic,
        is_running: Callable[[Process], bool] = lambda process: bool(still_running([process])),
    ) -> None:
        self._histories, self._is_hung_elsewhere = histories, is_hung_elsewhere
        self._clock, self._is_running = clock, is_running
        # The last sample in which the ranks were well, and whether it was called a hang.
        self._stall: Snapshot | None = None
        self._hung = False
        # When the job stopped standing idle.
        self._stirred_at: float | None = None
        self.loss: RanksLost | None = None
        self._sampled_at = self._lost_at = 0.0
        self._counted: int | None = None

    @property
    def has_stall(self) -> bool:
        return self._stall is not None

    def review(self, events: list[Event], stall: Snapshot | None, counted: Callable[[], int]) -> list[Event]:
        """Return one tick's events with RanksLost, and with Recovered only once the ranks have outlived it.

        `counted` returns the job's batches and steps so far.
        """
        if self.loss and self.loss.went_on:
            self._follow(None)
        if self._hung and Recovered() in events:
            events, self._stirred_at = [event for event in events if event != Recovered()], self._clock()
        hang = next((event.snapshot for event in events if isinstance(event, Hang)), None)
        has_settled = self._stirred_at is not None and self._clock() - self._stirred_at >= SETTLE_S
        told = self.loss
        self.check(stall, closely=has_settled or hang is not None)
        if hang:
            events, hang = [event for event in events if not isinstance(event, Hang)], self._corrected(hang)
        if self.loss and ((self._hung and hang) or self._trains_on(counted())):
            self.loss = replace_event(self.loss, went_on=True)
        news: list[Event] = [self.loss] if self.loss and self.loss != told and (self._hung or not hang) else []
        if self._hung and not self.loss and (has_settled or hang):
            news.append(Recovered())
            self._follow(None)
        if hang:
            self._follow(hang, hung=True)
        elif not self._hung:
            self._note(stall, has_settled)
        return [*news, *events, *([Hang(hang)] if hang else [])]

    def check(self, stall: Snapshot | None = None, *, closely: bool = True) -> None:
        """Bring `loss` up to date. Unless `closely`, the probe is not asked while all ranks seem well."""
        if not (before := self._stall):
            return
        ranks = _ranks(before)
        if not (closely or self.loss or any(map(_has_raised, _ranks(stall))) or not all(map(self._is_running, ranks))):
            return
        histories = self._histories()
        if not self.loss:
            if not (dead := [rank.rank or 0 for rank in ranks if self._has_died(rank, histories.get(rank.pid))]):
                return
            self.loss, self._lost_at = RanksLost(before, tuple(dead)), self._clock()
        # How a rank ended is known only once its parent has collected the status.
        if not (self._hung or self.loss.timed_out) and self._was_hung(before, histories):
            # The last sample may be from the stall's first seconds.
            lasted_s = (before.watch.stalled_s or 0) + self._lost_at - self._sampled_at
            self.loss = replace_event(self.loss, stall=amend(before, stalled_s=round(lasted_s, 2)), timed_out=True)
        if _has_new_ranks(before, histories):
            self.loss = replace_event(self.loss, went_on=True)

    def _trains_on(self, counted: int) -> bool:
        """Return whether the count has risen well after the loss."""
        earlier, self._counted = self._counted, counted
        return earlier is not None and counted > earlier and self._clock() - self._lost_at >= SETTLE_S

    def _follow(self, stall: Snapshot | None, hung: bool = False) -> None:
        if stall is not self._stall:
            self._sampled_at = self._clock()
        self._stall = stall if _ranks(stall) else None
        self._hung = hung and self._stall is not None
        self._stirred_at = self.loss = self._counted = None

    def _note(self, stall: Snapshot | None, has_settled: bool) -> None:
        """Keep the latest sample of a stall that has not been called a hang."""
        if self.loss:
            if not (self.loss.timed_out or self.loss.went_on) and self._clock() - self._lost_at >= SETTLE_S:
                self._follow(None)
        elif stall and self._is_worth_keeping(stall):
            self._follow(stall)
        elif has_settled:
            self._follow(None)
        elif self._stall and self._stirred_at is None:
            self._stirred_at = self._clock()

    def _is_worth_keeping(self, stall: Snapshot) -> bool:
        if stall.watch.state != "busy":
            return True
        # A wait for a GPU counts as busy. So does a rank's clean-up, which must not replace the idle stall before it.
        was_idle = self._stall is not None and self._stall.watch.state != "busy"
        return not was_idle and any(rank.cuda for rank in _ranks(stall))

    def _has_died(self, rank: Process, history: Process | None) -> bool:
        if history and _has_raised(history) and not _has_raised(rank):
            return True
        if self._is_running(rank):
            return False
        if history and history.ending and (history.ending.signal or history.ending.status is not None):
            return history.ending.status != 0
        # The probe marks every orderly exit.
        return not (history and history.exiting) or _has_raised(rank)

    def _was_hung(self, stall: Snapshot, histories: Mapping[int, Process]) -> bool:
        from hangdoctor.monitor.timed_out import hang_before_timeout
        from hangdoctor.monitor.torchrun import agents

        def ended(process: Process) -> Process:
            history = histories.get(process.pid, process)
            return replace(process, failures=history.failures, ending=history.ending)

        # Any other command may expect the timeout, as a test does. Its own exit status will tell.
        if not agents(stall):
            return False
        after = amend(replace(stall, processes=tuple(map(ended, stall.processes))), verdict="failed")
        return self._is_hung_elsewhere() or hang_before_timeout(after) is not None

    def _corrected(self, hang: Snapshot) -> Snapshot | None:
        """Return what to report of a hang that is called after a loss, if anything."""
        if not (loss := self.loss):
            return hang
        if not self._hung:
            # A sample of ranks that a timeout is just ending would blame their deaths.
            is_ending = loss.timed_out and self._clock() - self._lost_at < SETTLE_S
            return amend(loss.stall, verdict="hang") if is_ending else hang
        # It is the reported hang still, if its other ranks have hardly moved since.
        has_moved = self._clock() - (hang.watch.stalled_s or 0) - self._lost_at >= SETTLE_S
        return hang if loss.went_on or has_moved or not any(map(self._is_running, _ranks(loss.stall))) else None


def _has_new_ranks(stall: Snapshot, histories: Mapping[int, Process]) -> bool:
    known = {process.pid for process in stall.processes}
    later = (p for p in histories.values() if p.pid not in known and (p.started_at or 0) > (stall.taken_at or 0))
    return any(process.rank is not None for process in later)


def _ranks(stall: Snapshot | None) -> list[Process]:
    processes = stall.processes if stall else ()
    return [process for process in processes if process.rank is not None and process.threads and not process.outside]


def _has_raised(process: Process) -> bool:
    return any(failure.scope == "process" for failure in process.failures)
