"""Decides when what a job does is a hang. While its counters move, a tick only reads them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangdoctor.cluster.peers import Peers, Standing
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.model.snapshot import ChainState, Snapshot, Verdict, Watch
from hangdoctor.monitor.progress import Progress
from hangdoctor.monitor.schedule import FIRST_LOOK_S, Schedule
from hangdoctor.monitor.schedule import TICK_S as TICK_S
from hangdoctor.redact import mask

if TYPE_CHECKING:
    from hangdoctor.monitor.sampler import JudgedSample, Sampler

DEFAULT_STALL_S = 120.0
BUSY_FACTOR = 10
# A default timeout stretches to this many times the longest such gap that the job has survived.
_STRETCH = 3
# A longer pause between ticks means that hangdoctor was suspended too, and does not count.
_LONGEST_STEP_S = 2.0
_SETTLED_S = 30.0
_LONGEST_CHECK_INTERVAL_S = 120.0


@dataclass(frozen=True)
class Limits:
    """A timeout of None is the default, which stretches; one that is given is exact."""

    stall_s: float | None = None
    busy_s: float | None = None
    ci: bool = False


@dataclass(frozen=True)
class Stalled:
    """A new `stall_snapshot` was kept."""

    snapshot: Snapshot


@dataclass(frozen=True)
class Hang:
    snapshot: Snapshot


@dataclass(frozen=True)
class Recovered:
    """The job went on after this hang was reported."""

    snapshot: Snapshot


def watch_job(
    roots: Callable[[], list[int]],
    channel: Channel | None,
    command: Sequence[str],
    cwd: str,
    limits: Limits,
    fresh_roots: Callable[[], list[int]] | None = None,
) -> Watchdog:
    """`roots` is asked at every tick. If it may be out of date, samples ask `fresh_roots`."""

    def sampler() -> Sampler:
        from hangdoctor.monitor.sampler import Sampler

        return Sampler(fresh_roots or roots, channel, command, cwd)

    return Watchdog(roots, channel, sampler, limits)


def _is_failing(snapshot: Snapshot, kept: Snapshot | None) -> bool:
    """Return whether a process is on its way out with an exception, or a rank has gone so since an earlier sample."""
    ranks = {process.pid for process in kept.processes if process.threads and process.rank is not None} if kept else ()
    return any(f.scope == "process" for p in snapshot.processes if p.threads or p.pid in ranks for f in p.failures)


class Watchdog:
    def __init__(
        self,
        roots: Callable[[], list[int]],
        channel: Channel | None,
        make_sampler: Callable[[], Sampler],
        limits: Limits,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._roots, self._channel, self._make_sampler, self._clock = roots, channel, make_sampler, clock
        self._limits, self._label, self._phase = limits, "", ("", 0.0)
        self._started_at = time.time()
        self._progress = Progress()
        # The job's other machines, where there is a folder to hear them through.
        self.peers: Peers | None = None
        self._waits_outside = False
        self._now, self._read_at = 0.0, clock()
        self._held_by_signal = False
        self._longest_idle_s = self._longest_stall_s = 0.0
        self._hang: Snapshot | None = None
        self._sign = ""
        self.stall_snapshot: Snapshot | None = None
        self._before_failure: Snapshot | None = None
        # The last progress of any kind, and the last sign of work.
        self._progressed_at = self._worked_at = 0.0
        self._state: ChainState = "progressing"
        self._schedule = Schedule(lambda: self._sampler.cpu_seconds())
        self._next_check_at, self._checks = 0.0, 0

    def tick(self) -> Hang | Stalled | Recovered | None:
        event = self._tick()
        if self.peers:
            self.peers.tell(Standing.REPORTED if self._hang else self._standing())
        return event

    def _tick(self) -> Hang | Stalled | Recovered | None:
        self._advance()
        if self._held_by_signal:
            return None
        if sign := self._read_counters():
            return self._on_counted(sign)
        if not self._is_look_due():
            return None
        return self._on_examined(self._examine())

    @property
    def rest_s(self) -> float:
        """Return how long to wait before the next tick. Waking up is most of what a healthy job's watchdog costs."""
        settled = self._now > _SETTLED_S and self._state in ("progressing", "busy") and self._stall_s > _SETTLED_S
        return 2 * TICK_S if settled else TICK_S

    def hold(self) -> None:
        """Stop the clocks for good: whoever sent SIGTERM owns the deadline."""
        self._held_by_signal = True

    def restart(self, limits: Limits, label: str, since: float | None = None) -> None:
        """Begin a new test or cell. What failed or ended before `since` is no longer evidence."""
        self._advance()
        self._limits, self._label, self._hang = limits, label, None
        self._read_counters()
        self._sampler.ignore_before(time.time() - 1 if since is None else since, self._progress.read_counters)
        self._longest_idle_s = self._longest_stall_s = 0.0
        self._start_over("")

    def watch(self, verdict: Verdict = "unknown") -> Watch:
        return Watch(
            verdict,
            self._state,
            self._started_at,
            stalled_s=round(self._now - self._progressed_at, 2),
            usual_gap_s=self._progress.usual_gap_s,
            last_progress=self._sign,
            progress=self._progress.points,
            stall_timeout_s=self._stall_s if math.isfinite(self._stall_s) else None,
            label=mask(self._label or self._phase[0]),
        )

    def look(self) -> Snapshot:
        """Return the job as it stands when its time has run out."""
        examined = self._examine()
        if examined.state in ("idle", "deadlocked") and self._schedule.looked_at is not None:
            self._on_examined(examined)
        stuck = self._hang is not None or self._looks_stuck()
        return replace(examined.snapshot, watch=self.watch("hang" if stuck else "timeout"))

    def final(self, exit_status: int) -> Snapshot:
        """Return the history of a job that has ended. If it failed during a stall, with its threads as last seen."""
        snapshot = self._sampler.history()
        if exit_status and (stall := self._before_failure or self.stall_snapshot):
            seen = {process.pid: process for process in stall.processes if process.threads}
            processes = (
                replace(p, threads=was.threads, files=was.files, collectives=was.collectives, recorded=was.recorded)
                if (was := seen.get(p.pid))
                else p
                for p in snapshot.processes
            )
            snapshot = replace(snapshot, processes=tuple(processes), sources=snapshot.sources | stall.sources)
        return replace(snapshot, watch=self.watch("failed" if exit_status else "ok"))

    @cached_property
    def _sampler(self) -> Sampler:
        return self._make_sampler()

    @property
    def _stall_s(self) -> float:
        stall_s = self._limits.stall_s or max(DEFAULT_STALL_S, _STRETCH * self._longest_idle_s)
        return max(stall_s, self._phase[1])

    @property
    def _busy_s(self) -> float:
        busy_s = BUSY_FACTOR * (self._limits.stall_s or DEFAULT_STALL_S)
        if self._limits.stall_s is None:
            busy_s = max(busy_s, _STRETCH * self._longest_stall_s, self._stall_s)
        return max(self._limits.busy_s or busy_s, self._phase[1])

    def _advance(self) -> None:
        read_at = self._clock()
        self._now += min(read_at - self._read_at, _LONGEST_STEP_S)
        self._read_at = read_at

    def _read_counters(self) -> str:
        return self._progress.update(self._channel.recent_counters(), self._now, self._roots()) if self._channel else ""

    def _on_counted(self, sign: str) -> Hang | Recovered | None:
        """Some training thread moved. Another may still be deadlocked, which only a proof may say."""
        proven = self._hang is not None and self._hang.watch.state == "deadlocked"
        standstill = self._progress.newest_standstill(self._now, 3 * max(self._progress.usual_gap_s or 0, FIRST_LOOK_S))
        recovered = None if proven and standstill is not None else self._on_progress(sign)
        self._start_over(sign)
        if recovered or standstill is None or proven or self._now < self._next_check_at:
            return recovered
        examined = self._examine()
        self._checks += 1
        if examined.state != "deadlocked":
            # A proof takes two samples. The pairs thin out, since a thread may just as well have finished.
            if self._checks % 2 == 0:
                self._sampler.forget()
                self._next_check_at = self._now + min(1.5**self._checks, _LONGEST_CHECK_INTERVAL_S)
                self._checks = min(self._checks, 20)
            return None
        watch = replace(self.watch("hang"), state="deadlocked", stalled_s=round(self._now - standstill, 2))
        self._hang = replace(examined.snapshot, watch=watch)
        return Hang(self._hang)

    def _on_progress(self, sign: str) -> Recovered | None:
        self._longest_stall_s = max(self._longest_stall_s, self._now - self._progressed_at)
        self._on_work()
        self._progressed_at, self._sign, self._state = self._now, sign, "progressing"
        self.stall_snapshot = None
        hang, self._hang = self._hang, None
        return Recovered(hang) if hang else None

    def _on_work(self) -> None:
        if self._state == "idle" and self._schedule.looked_at is not None:
            self._longest_idle_s = max(self._longest_idle_s, self._schedule.looked_at - self._worked_at)
        self._worked_at = self._now

    def _start_over(self, sign: str) -> None:
        if self._schedule.has_begun:
            self._sampler.forget()
        self._schedule.start_over(self._now)
        self._progressed_at = self._worked_at = self._now
        self._sign, self._state = sign, "progressing"
        self.stall_snapshot = self._before_failure = None

    def _is_look_due(self) -> bool:
        timeout_s = min(self._stall_s, self._busy_s)
        due = self._schedule.is_due(self._now, self._progress.usual_gap_s or 0.0, timeout_s)
        return due or (not self._hang and self._is_overdue())

    def _examine(self) -> JudgedSample:
        phases = self._channel.phases() if self._channel else []
        self._phase = max(((phase.name, phase.seconds) for phase in phases), key=lambda p: p[1], default=("", 0.0))
        examined = self._sampler.examine(self.watch(), prompts_are_held=not self._limits.ci)
        self._advance()
        return examined

    def _on_examined(self, examined: JudgedSample) -> Hang | Stalled | Recovered | None:
        state, first = examined.state, self._schedule.looked_at is None
        # A sample takes time, and a batch that came meanwhile outdates it.
        if state != "deadlocked" and (sign := self._read_counters()):
            return self._on_counted(sign)
        # A process that has raised can take seconds to exit, and where it stood before is what explains the error.
        if not _is_failing(examined.snapshot, self._before_failure):
            self._before_failure = None if state in ("progressing", "held") else examined.snapshot
        recovered, self._waits_outside = None, examined.waits_outside
        if state == "progressing":
            recovered = self._on_progress(examined.sign)
        elif state == "held":
            self._progressed_at = self._worked_at = self._now
            self.stall_snapshot = None
        elif state == "busy":
            self._on_work()
        elif first:
            self._worked_at = max(self._worked_at, self._schedule.loud_at)
        self._state = state
        self._schedule.note_look(self._now)
        if state in ("progressing", "held"):
            return recovered
        if not self._hang and (state == "deadlocked" or (self._is_overdue() and not first)):
            self._hang = self.stall_snapshot = replace(examined.snapshot, watch=self.watch("hang"))
            return Hang(self._hang)
        verdict: Verdict = "hang" if self._hang or self._looks_stuck() else "unknown"
        self.stall_snapshot = replace(examined.snapshot, watch=self.watch(verdict))
        return None if self._hang else Stalled(self.stall_snapshot)

    def _standing(self) -> Standing:
        if self._is_overdue_here():
            return Standing.OVERDUE
        return Standing.LOOKS_STUCK if self._looks_stuck_here() else Standing.MOVING

    def _all_machines_are(self, standing: Standing) -> bool:
        peers = self.peers
        # Ranks that are out of sight may be working, so a wait for them gets the patience that work does.
        out_of_sight = self._waits_outside and not (peers and peers.are_all_heard())
        if out_of_sight and self._now - self._progressed_at < self._busy_s:
            return False
        if peers:
            peers.tell(Standing.REPORTED if self._hang else self._standing())
        return not peers or peers.agree(standing)

    def _is_overdue(self) -> bool:
        if self.peers and self.peers.has_called_hang() and self._state in ("idle", "busy"):
            return True
        return self._is_overdue_here() and self._all_machines_are(Standing.OVERDUE)

    def _is_overdue_here(self) -> bool:
        if self._state == "idle" and self._now - self._worked_at >= self._stall_s:
            return True
        return self._state in ("idle", "busy") and self._now - self._progressed_at >= self._busy_s

    def _looks_stuck(self) -> bool:
        """Return whether a job that is cut short now is better called stuck than slow."""
        proven = self._state == "deadlocked"
        return proven or (self._looks_stuck_here() and self._all_machines_are(Standing.LOOKS_STUCK))

    def _looks_stuck_here(self) -> bool:
        unusual_s = max(
            2 * FIRST_LOOK_S, 3 * (self._progress.usual_gap_s or 0), 2 * self._longest_idle_s, self._phase[1]
        )
        return self._state == "deadlocked" or (self._state == "idle" and self._now - self._worked_at >= unusual_s)
