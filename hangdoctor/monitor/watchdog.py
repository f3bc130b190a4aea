"""Decides when a job is hung. While its counters move, a tick only reads them; otherwise it may take a sample."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from hangdoctor.cluster.peers import Peers, Standing
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.model.snapshot import ChainState, Snapshot, Verdict, Watch
from hangdoctor.monitor.events import Event, Hang, NoticeDue, Recovered, Sampled, Stalled, Unreported
from hangdoctor.monitor.group_timer import GroupTimer
from hangdoctor.monitor.last_stand import is_failing, with_threads_of
from hangdoctor.monitor.notices import Notices
from hangdoctor.monitor.progress import Progress
from hangdoctor.monitor.schedule import FIRST_SAMPLE_S, TICK_S, Schedule
from hangdoctor.monitor.timeouts import Limits, Timeouts
from hangdoctor.redact import mask

if TYPE_CHECKING:
    from hangdoctor.monitor.sampler import JudgedSample, Sampler

# A longer pause between ticks means that hangdoctor was suspended too, and does not count.
_LONGEST_STEP_S = 2.0
# After this long, a job that runs well is checked half as often.
_SETTLED_S = 30.0
# A training thread stands still once it has missed this many of the usual gaps between batches.
_MISSED_GAPS = 3
# A job that is cut short looks stuck if it has been idle this long, and this many times longer than ever before.
_SHORTEST_STUCK_S, _LONGER_THAN_BEFORE = 2.0, 2
# While some thread trains, searches for a deadlock among the others are apart by this to the power of their samples.
_SEARCH_BACK_OFF, _LARGEST_POWER = 1.5, 20
_LONGEST_SEARCH_INTERVAL_S = 120.0
# A process without the probe is worth a warning at this age, or at half the shorter timeout. Most are brief helpers.
_UNREPORTED_AGE_S = 30.0
# A job is past its start-up once its signs of progress weigh this much. Any start-up prints a line, or reads a file.
_GOING = 2
_WEIGHT_OF_SIGN = {"batch": 2, "step": 2, "mark": 2, "item": 1, "output": 1, "data read or written": 1}


class Outlook(NamedTuple):
    """How a job stands with its watchdog."""

    state: ChainState
    stalled_s: float
    # Until a hang is called, if there is no progress from now on. None if never, or if it has been.
    alarm_in_s: float | None
    # The hang that the job is in, as it was reported.
    hang: Snapshot | None
    # The running test or cell.
    label: str


class Watchdog:
    """`roots` is asked at every tick. `make_sampler` is called on first need, so that it can import late.

    With `peers`, a timeout calls a hang only when the job's other machines agree. `joined_late` is for a job that was
    running already, so that the start of its stall is not known.
    """

    def __init__(
        self,
        roots: Callable[[], list[int]],
        channel: Channel | None,
        make_sampler: Callable[[], Sampler],
        limits: Limits,
        clock: Callable[[], float] = time.monotonic,
        *,
        peers: Peers | None = None,
        joined_late: bool = False,
    ) -> None:
        self._roots, self._channel, self._make_sampler = roots, channel, make_sampler
        self._timeouts, self._clock, self._peers = Timeouts(limits, channel), clock, peers
        self._joined_late = joined_late
        self._label = ""
        self._started_at = time.time()
        # The watchdog's own clock, which leaves out suspensions.
        self._now, self._clock_read_at = 0.0, clock()
        self._held_by_signal = False
        self._progress = Progress()
        self._schedule = Schedule(lambda: self._sampler.cpu_seconds())
        self._group_timer, self._sample_s = GroupTimer(), 0.0
        self._state: ChainState = "progressing"
        self._waits_outside = False
        # What last counted as progress and when, and the last sign of work of any kind.
        self._sign = ""
        self._progressed_at = self._worked_at = 0.0
        self._hang: Snapshot | None = None
        self.stall_snapshot: Snapshot | None = None
        self._before_failure: Snapshot | None = None
        # The latest sample of ranks that wait while another still trains.
        self._partial_stall: Snapshot | None = None
        self._next_search_at, self._search_samples = 0.0, 0
        self._has_told_of_unreported = False
        self._notices, self._signs = Notices(limits.notice_s), 0

    def tick(self, *, must_sample: bool = False) -> list[Event]:
        """Check on the job once. `must_sample` overrides the schedule, unless the counters have moved."""
        events = self._tick(must_sample)
        if self._peers:
            self._peers.notice_rendezvous()
        self._tell_peers()
        return [event for event in events if event]

    def _tick(self, must_sample: bool) -> list[Event | None]:
        self._advance()
        if self._held_by_signal:
            return []
        if sign := self._read_counters():
            return [self._on_counted(sign)]
        if not (must_sample or self._is_sample_due()):
            return []
        sample = self._sample()
        # A first sample has no activity to show.
        is_telling = self._schedule.sampled_at is not None and sample.is_settled
        outcome = self._on_sample(sample)
        notice = self._notice(outcome.snapshot) if isinstance(outcome, Stalled) and is_telling else None
        return [Sampled(replace(sample.snapshot, watch=self.watch())), self._unreported(sample), outcome, notice]

    @property
    def rest_s(self) -> float:
        """Return how long to wait before the next tick. Waking up is most of what a healthy job's watchdog costs."""
        runs_well = self._now > _SETTLED_S and self._state in ("progressing", "busy")
        return 2 * TICK_S if runs_well and self._timeouts.stall_s > _SETTLED_S else TICK_S

    def hold(self) -> None:
        """Stop the clocks for good: whoever sent SIGTERM owns the deadline."""
        self._held_by_signal = True

    def restart(self, limits: Limits, label: str, since: float) -> None:
        """Begin a new test or cell. What failed or ended before `since` is no longer evidence."""
        self._advance()
        self._timeouts, self._label, self._hang = Timeouts(limits, self._channel), label, None
        self._read_counters()
        self._sampler.ignore_before(since, self._progress.counters)
        self._notices, self._signs = Notices(limits.notice_s), 0
        self._start_over("")

    def watch(self, verdict: Verdict = "unknown") -> Watch:
        """Return what the watchdog has seen over time, for a snapshot."""
        return Watch(
            verdict,
            self._state,
            self._started_at,
            stalled_s=None if self._joined_late else round(self._now - self._progressed_at, 2),
            usual_gap_s=self._progress.usual_gap_s,
            last_progress=self._sign,
            progress=self._progress.points,
            stall_timeout_s=self._timeouts.stall_s if math.isfinite(self._timeouts.stall_s) else None,
            label=mask(self._label or self._timeouts.phase_name),
            group_timeout_s=None if self._has_timed_out() else self._group_timeout_s(),
        )

    def outlook(self) -> Outlook:
        """Return how the job stands. Any thread may ask."""
        hang = self._hang
        if self._state == "progressing":
            # No sample has read them since the job went on.
            self._timeouts.read_phases()
        state: ChainState = "deadlocked" if hang and hang.watch.state == "deadlocked" else self._state
        state = "held" if self._held_by_signal else state
        alarm_in_s = None if hang or state == "held" else self._alarm_in_s()
        return Outlook(state, round(self._now - self._progressed_at, 1), alarm_in_s, hang, mask(self._label))

    def glance(self) -> Snapshot:
        """Return the job's stacks. They have no part in any verdict."""
        return self._glancer.glance()

    def at_time_limit(self) -> Snapshot:
        """Return the job as it stands when its time has run out."""
        sample = self._sample()
        if sample.state in ("idle", "deadlocked") and self._schedule.sampled_at is not None:
            self._on_sample(sample)
        stuck = self._hang is not None or self._looks_stuck()
        snapshot = replace(sample.snapshot, watch=self.watch("hang" if stuck else "timeout"))
        return self._sampler.look_closer(snapshot) if stuck else snapshot

    def final(self, exit_status: int) -> Snapshot:
        """Return the history of a job that has ended. If it failed during a stall, with its threads as last seen."""
        snapshot = replace(self._sampler.history(), watch=self.watch("failed" if exit_status else "ok"))
        if exit_status and (stall := self._before_failure or self.stall_snapshot or self._partial_stall):
            snapshot = with_threads_of(stall, snapshot)
        return self._sampler.look_closer(snapshot) if exit_status else snapshot

    @cached_property
    def _sampler(self) -> Sampler:
        return self._make_sampler()

    @cached_property
    def _glancer(self) -> Sampler:
        return self._make_sampler()

    def _advance(self) -> None:
        read_at = self._clock()
        self._now += min(read_at - self._clock_read_at, _LONGEST_STEP_S)
        self._clock_read_at = read_at

    def _read_counters(self) -> str:
        """Return what the probe counted as progress since the previous reading, if anything."""
        if not self._channel:
            return ""
        return self._progress.update(self._channel.recent_counters(), self._now, self._roots())

    def _on_counted(self, sign: str) -> Hang | Recovered | None:
        """Note that some training thread moved. Another may still be deadlocked, but only a proof can say so."""
        usual_gap_s = max(self._progress.usual_gap_s or 0, FIRST_SAMPLE_S)
        still_since = self._progress.newest_standstill(self._now, _MISSED_GAPS * usual_gap_s)
        was_proven = self._hang is not None and self._hang.watch.state == "deadlocked"
        stays_deadlocked = was_proven and still_since is not None
        recovered = None if stays_deadlocked else self._on_progress(sign)
        self._start_over(sign)
        if still_since is None:
            self._partial_stall = None
        if recovered or was_proven or still_since is None or self._now < self._next_search_at:
            return recovered
        return self._search_for_deadlock(still_since)

    def _search_for_deadlock(self, still_since: float) -> Hang | None:
        sample = self._sample()
        self._search_samples += 1
        if sample.state == "deadlocked":
            watch = replace(self.watch("hang"), state="deadlocked", stalled_s=round(self._now - still_since, 2))
            self._hang = self._sampler.look_closer(replace(sample.snapshot, watch=watch))
            return Hang(self._hang)
        if sample.timed_waits:
            stalled_s = round(self._now - still_since, 2)
            self._partial_stall = replace(sample.snapshot, watch=replace(self.watch(), stalled_s=stalled_s))
        # A proof takes two samples. The pairs thin out, since the thread may simply have finished training.
        if self._search_samples % 2 == 0:
            self._sampler.forget()
            interval_s = min(_SEARCH_BACK_OFF**self._search_samples, _LONGEST_SEARCH_INTERVAL_S)
            self._next_search_at = self._now + interval_s
            self._search_samples = min(self._search_samples, _LARGEST_POWER)
        return None

    def _on_progress(self, sign: str) -> Recovered | None:
        self._timeouts.survived_stall(self._now - self._progressed_at)
        self._notices.note_progress(self._now, self._now - self._progressed_at if self._signs >= _GOING else 0.0)
        self._signs += _WEIGHT_OF_SIGN.get(sign, 0)
        self._on_work()
        self._progressed_at, self._sign, self._state = self._now, sign, "progressing"
        self.stall_snapshot = None
        hang, self._hang = self._hang, None
        return Recovered() if hang else None

    def _on_work(self) -> None:
        if self._state == "idle" and self._schedule.sampled_at is not None:
            self._timeouts.survived_idling(self._schedule.sampled_at - self._worked_at)
        self._worked_at = self._now

    def _start_over(self, sign: str) -> None:
        if self._schedule.has_begun:
            self._sampler.forget()
        self._schedule.start_over(self._now)
        self._group_timer.clear()
        self._progressed_at = self._worked_at = self._now
        self._sign, self._state = sign, "progressing"
        self.stall_snapshot = self._before_failure = None

    def _is_sample_due(self) -> bool:
        timeout_s = min(self._timeouts.stall_s, self._timeouts.busy_s)
        due = self._schedule.is_due(self._now, self._progress.usual_gap_s or 0.0, timeout_s)
        return due or (not self._hang and (self._is_overdue() or self._is_notice_due()))

    def _sample(self) -> JudgedSample:
        self._timeouts.read_phases()
        began_at = self._clock()
        sample = self._sampler.examine(self.watch(), prompts_are_held=self._timeouts.limits.prompts_are_held)
        self._sample_s = self._clock() - began_at
        self._advance()
        return sample

    def _on_sample(self, sample: JudgedSample) -> Hang | Stalled | Recovered | None:
        state, is_first = sample.state, self._schedule.sampled_at is None
        # A sample takes time, and a batch that came meanwhile outdates it.
        if state != "deadlocked" and (sign := self._read_counters()):
            return self._on_counted(sign)
        if state in ("idle", "busy") and sample.may_progress_unseen and not self._joined_late:
            # No counter could have moved, so their silence says nothing.
            state, sample = "progressing", sample._replace(sign="work that cannot be counted")
        is_stalled = state not in ("progressing", "held")
        # A process that has raised can take seconds to exit, and where it stood before is what explains the error.
        if not is_failing(sample.snapshot, self._before_failure):
            self._before_failure = replace(sample.snapshot, watch=self.watch()) if is_stalled else None
        self._group_timer.note(sample.timed_waits, self._now, self._progressed_at, self._sample_s)
        self._waits_outside = sample.waits_outside
        recovered = None
        if state == "progressing":
            recovered = self._on_progress(sample.sign)
        elif state == "held":
            self._progressed_at = self._worked_at = self._now
            self.stall_snapshot = None
        elif state == "busy":
            self._on_work()
        elif is_first:
            self._worked_at = max(self._worked_at, self._schedule.used_cpu_at)
        if state == "idle" or (state == "busy" and sample.awaits_peer):
            self._notices.note_quiet(self._worked_at if state == "idle" else self._schedule.used_cpu_at, sample.place)
        elif state == "held":
            self._notices.note_held()
        else:
            self._notices.note_work(self._now)
        self._state = state
        self._schedule.note_sample(self._now, has_proof=state == "deadlocked")
        return self._on_stall(sample.snapshot, is_first) if is_stalled else recovered

    def _on_stall(self, snapshot: Snapshot, is_first: bool) -> Hang | Stalled | None:
        # A first sample has no activity to show, so no timeout is called on it.
        if not self._hang and (self._state == "deadlocked" or (self._is_overdue() and not is_first)):
            self._hang = self.stall_snapshot = self._sampler.look_closer(replace(snapshot, watch=self.watch("hang")))
            return Hang(self._hang)
        verdict: Verdict = "hang" if self._hang or self._looks_stuck() else "unknown"
        self.stall_snapshot = replace(snapshot, watch=self.watch(verdict))
        return None if self._hang else Stalled(self.stall_snapshot)

    def _notice(self, stall: Snapshot) -> NoticeDue | None:
        if not self._is_notice_due():
            return None
        self._notices.note_told()
        return NoticeDue(stall, self._alarm_in_s())

    def _is_notice_due(self) -> bool:
        stalled_s = self._now - self._progressed_at
        if self._state not in ("idle", "busy") or stalled_s < self._timeouts.phase_s:
            return False
        if self._notices.is_due_for_waiting(self._now) and not self._others_may_work():
            return True
        return self._signs >= _GOING and self._notices.is_due_for_working(stalled_s, self._timeouts.stall_s)

    def _others_may_work(self) -> bool:
        """Return whether the job has other machines that are not known to stand still too."""
        peers = self._peers
        return self._waits_for_unheard() or bool(peers and not peers.agree(Standing.LOOKS_STUCK))

    def _waits_for_unheard(self) -> bool:
        return self._waits_outside and not (self._peers and self._peers.are_all_heard())

    def _alarm_in_s(self) -> float | None:
        stalled_s = self._now - self._progressed_at
        group_s = max(self._group_timer.remaining_s(self._now), self._timeouts.asked_s(self._state) - stalled_s)
        remaining_s = min(self._timeouts.busy_s - stalled_s, group_s)
        if self._state == "progressing" or (self._state == "idle" and not self._others_may_work()):
            remaining_s = min(remaining_s, self._timeouts.stall_s - (self._now - self._worked_at))
        return round(max(remaining_s, 0), 1) if math.isfinite(remaining_s) else None

    def _unreported(self, sample: JudgedSample) -> Unreported | None:
        age_s = min(_UNREPORTED_AGE_S, self._timeouts.stall_s / 2, self._timeouts.busy_s / 2)
        now = sample.snapshot.taken_at or 0
        old = (process.pid for process in sample.unreported if now - (process.started_at or 0) >= age_s)
        if self._has_told_of_unreported or self._joined_late or (pid := next(old, None)) is None:
            return None
        self._has_told_of_unreported = True
        return Unreported(pid)

    def _tell_peers(self) -> None:
        if self._peers:
            self._peers.tell(self._standing())

    def _standing(self) -> Standing:
        if self._hang:
            return Standing.REPORTED
        if self._is_overdue_here():
            return Standing.OVERDUE
        return Standing.LOOKS_STUCK if self._looks_stuck_here() else Standing.MOVING

    def _all_machines_are(self, standing: Standing) -> bool:
        peers = self._peers
        # Ranks on a machine that is not heard from may be working, so a wait for them gets the busy timeout.
        if self._waits_for_unheard() and self._now - self._progressed_at < self._timeouts.busy_s:
            return False
        self._tell_peers()
        return not peers or peers.agree(standing)

    def _is_overdue(self) -> bool:
        if self._peers and self._peers.has_called_hang() and self._state in ("idle", "busy"):
            return True
        if self._group_timeout_s() is not None:
            # Whatever the other machines do, the job is about to end.
            return True
        return self._is_overdue_here() and self._all_machines_are(Standing.OVERDUE)

    def _is_overdue_here(self) -> bool:
        return self._has_timed_out() or self._group_timeout_s() is not None

    def _group_timeout_s(self) -> float | None:
        """Return the timeout of a process group that is about to end the job, unless the user has asked for longer."""
        is_due = self._state in ("idle", "busy") and self._now - self._progressed_at >= self._timeouts.asked_s(
            self._state
        )
        return self._group_timer.running_out(self._now) if is_due else None

    def _has_timed_out(self) -> bool:
        if self._state == "idle" and self._now - self._worked_at >= self._timeouts.stall_s:
            return True
        return self._state in ("idle", "busy") and self._now - self._progressed_at >= self._timeouts.busy_s

    def _looks_stuck(self) -> bool:
        """Return whether a job that is cut short now is better called stuck than slow."""
        proven = self._state == "deadlocked"
        return proven or (self._looks_stuck_here() and self._all_machines_are(Standing.LOOKS_STUCK))

    def _looks_stuck_here(self) -> bool:
        unusual_s = max(
            _SHORTEST_STUCK_S,
            _MISSED_GAPS * (self._progress.usual_gap_s or 0),
            _LONGER_THAN_BEFORE * self._timeouts.longest_idle_s,
            self._timeouts.phase_s,
        )
        return self._state == "deadlocked" or (self._state == "idle" and self._now - self._worked_at >= unusual_s)
