"""Follows the speed of each training process, and samples one whose steps have become several times slower."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.profile import Profile, fall_out_of_step
from hangdoctor.collect.sampling import Budget, job_sources, with_excerpts
from hangdoctor.collect.slowdown.stepper import Stepper
from hangdoctor.collect.system import cpu
from hangdoctor.model.slowdown import FACTOR, Slowdown, Unit
from hangdoctor.model.snapshot import Snapshot

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import Count, CounterFile

UNITS: dict[Count, Unit] = {"steps": "step", "batches": "batch", "marks": "mark"}
_MOST_PROCESSES, _STACKS_KEPT = 16, 40
# Steps must have been slow for this long to be kept as evidence, and for that long to be told of while the job runs.
_LASTING_S, _TELLING_S = 6.0, 30.0
# Slow steps that come again are a phase of the job, until they last this many times as long as they once did.
_LONGER_THAN_BEFORE = 2
# Once steps are this many times slower still, the time may go elsewhere, so they are sampled afresh.
_SLOWER_STILL = 2
# The load is read ever more rarely, and never so often as to cost more than a thousandth of a core.
_LOAD_READINGS, _LOAD_BACK_OFF, _LOAD_S_PER_THREAD, _LOAD_EVERY_S = 8, 20, 0.03, (0.4, 30.0)


class _Load:
    """How much the job's threads wait for a core. A step that a busy machine delays has one of them queued."""

    def __init__(self, now: float) -> None:
        self._began_at = self._read_at = now
        self._queued: dict[int, float] = {}
        self.shares: deque[float] = deque(maxlen=_LOAD_READINGS)

    def read(self, pids: Callable[[], Iterable[int]], trainers: int, now: float) -> None:
        shortest_s, longest_s = _LOAD_EVERY_S
        every_s = min(max((now - self._began_at) / _LOAD_BACK_OFF, shortest_s), longest_s)
        if self._queued and now - self._read_at < max(every_s, _LOAD_S_PER_THREAD * len(self._queued)):
            return
        earlier, queued = self._queued, {tid: s for pid in pids() for tid, s in cpu.queued_seconds(pid).items()}
        if now > self._read_at:
            gained_s = sum(max(seconds - earlier.get(tid, 0.0), 0.0) for tid, seconds in queued.items())
            self.shares.append(min(gained_s / (now - self._read_at) / trainers, 1.0))
        self._queued, self._read_at = queued, now

    @property
    def share(self) -> float:
        shares = tuple(self.shares)
        return fmean(shares) if shares else 1.0


@dataclass
class _Process:
    stepper: Stepper = field(default_factory=Stepper)
    # These are kept for as long as its steps are slow.
    slowdown: Slowdown | None = None
    lasted_s: float = 0.0
    profile: Profile | None = None
    budget: Budget = field(default_factory=Budget)
    sampled_step_s: float = 0.0
    longest_phase_s: float = 0.0

    def has_lasted(self, seconds: float) -> bool:
        is_own = self.slowdown is not None and self.slowdown.own_factor >= FACTOR
        return is_own and self.lasted_s >= max(seconds, _LONGER_THAN_BEFORE * self.longest_phase_s)


class SlowdownSampler:
    """It never pauses the job, and only looks at the counters for as long as that keeps its speed."""

    def __init__(
        self,
        channel: Channel | None,
        resident: Callable[[int], int],
        clock: Callable[[], float] = time.monotonic,
        user_packages: Sequence[str] = (),
    ) -> None:
        self._channel, self._resident, self._clock, self._user_packages = channel, resident, clock, user_packages
        self._processes: dict[int, _Process] = {}
        self._load: _Load | None = None

    def tick(self, trainers: Mapping[int, CounterFile]) -> None:
        """Take in the counters as just read, and at most one sample."""
        now, live = self._clock(), dict(list(trainers.items())[:_MOST_PROCESSES])
        if not live.keys() <= self._processes.keys():
            # The slowdown of a process that has ended is told at the job's end, unless others have taken over.
            self._processes = {pid: self._processes.get(pid) or _Process() for pid in live}
        for pid, counters in live.items():
            self._processes[pid].stepper.note(counters, now, self._resident(pid))
        if not (self._channel and any(self._processes[pid].stepper.change for pid in live)):
            self._load = None
        elif any(self._processes[pid].stepper.is_stepping(now) for pid in live):
            self._load = self._load or _Load(now)
            self._load.read(self._channel.pids, len(trainers), now)
        due = [pid for pid, counters in live.items() if self._follow(pid, counters, now)]
        if due:
            self._sample(min(due, key=lambda pid: self._processes[pid].budget.spent_at), now)

    @property
    def may_advise(self) -> bool:
        """Whether steps have been slow for long enough to say so while the job runs."""
        return any(process.has_lasted(_TELLING_S) for process in self._processes.values())

    def fill(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with its slowdowns, and the source lines that they refer to."""
        # Copies, since a tick may run meanwhile.
        slow = [(p.slowdown, p.profile, p) for p in list(self._processes.values()) if p.has_lasted(_LASTING_S)]
        if not (slow and self._channel):
            return snapshot
        sources, found = job_sources(self._channel.all_records(), self._user_packages), []
        for slowdown, profile, process in slow:
            if slowdown and profile:
                samples = profile.samples(sources) if profile.has_stacks or not process.budget.failures else None
                found.append(replace(slowdown, samples=samples))
        frames = [frame for slowdown in found for sample in slowdown.samples or () for frame in sample.frames]
        return with_excerpts(replace(snapshot, slowdowns=tuple(found)), frames, sources)

    def _follow(self, pid: int, counters: CounterFile, now: float) -> bool:
        """Bring a process's slowdown up to date, and return whether it is due for a sample."""
        process = self._processes[pid]
        stepper = process.stepper
        if not ((change := stepper.change) and self._load):
            if process.has_lasted(0):
                process.longest_phase_s = process.lasted_s
            process.slowdown = process.profile = None
            return False
        process.lasted_s = change.lasted_s
        process.slowdown = Slowdown(
            pid,
            UNITS[stepper.count],
            change.before,
            change.now,
            change.gradual,
            change.timed_singly,
            is_rank=bool(counters.rendezvous),
            queued_share=round(self._load.share, 3),
        )
        if not process.profile or change.now.step_s >= _SLOWER_STILL * process.sampled_step_s:
            process.budget, process.sampled_step_s = Budget(), change.now.step_s
            process.profile = process.profile or Profile(
                pid, counters.thread_with(stepper.count) or pid, now, _STACKS_KEPT
            )
        return process.has_lasted(0) and stepper.is_stepping(now) and process.budget.allows(now)

    def _sample(self, pid: int, now: float) -> None:
        process = self._processes[pid]
        process.budget.spend(now)
        fall_out_of_step()
        if process.profile and (threads := process.budget.threads(self._channel, pid)):
            process.profile.add(threads)
