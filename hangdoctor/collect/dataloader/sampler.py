"""Watches the job's DataLoaders, and samples what fetches their batches while the consumer is starved."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.sampling import Budget, Stack, frames_of, job_sources, stack_of, with_excerpts
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.system import cpu
from hangdoctor.libraries.known.torch_data import FETCHER_FILE
from hangdoctor.model.dataloader import Loader, Sample, Starvation
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Snapshot

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.counter_file import Meter
    from hangdoctor.source.cache import Sources

# A consumer is starved when it waits this share of the time, for batches that are not trivially quick.
STARVED_SHARE, SLOW_BATCH_S = 0.3, 0.005
# A short wait costs no py-spy call.
_PATIENCE_S = 1.0
# A longer gap between ticks is a suspension, which is not the dataset's fault.
_LONGEST_TICK_S = 3.0
# Beyond this many tallies, those of processes that have ended are dropped.
_MOST_TALLIES = 1024
# A deep stack keeps this many frames at each end.
_END_FRAMES = 12


@dataclass
class _Tally:
    """One loader's starvation so far."""

    waited_s: float = 0.0
    batches: float = 0.0
    epochs: float = 0.0
    starved_s: float = 0.0
    threads: list[tuple[int, int]] = field(default_factory=list)
    budget: Budget = field(default_factory=Budget)
    seen: Counter[Stack] = field(default_factory=Counter)
    running: Counter[Stack] = field(default_factory=Counter)
    scheduled: dict[tuple[int, int], tuple[float, cpu.Scheduling]] = field(default_factory=dict)
    cpu_s: float = 0.0
    queued_s: float = 0.0
    watched_s: float = 0.0
    cores: float | None = None

    def starvation(self) -> Starvation | None:
        # A copy, since a tick may run meanwhile.
        seen = self.seen.copy().most_common()
        samples = tuple(Sample(frames_of(stack), count, self.running[stack]) for stack, count in seen)
        if not self.starved_s:
            return None
        return Starvation(self.starved_s, samples, self.cpu_s, self.queued_s, self.watched_s, self.cores)


class LoaderSampler:
    """Call `tick` after the channel's counters were read. It never pauses the job, and is cheap unless one starves."""

    def __init__(
        self, channel: Channel | None, clock: Callable[[], float] = time.monotonic, user_packages: Sequence[str] = ()
    ) -> None:
        self._channel, self._clock, self._user_packages = channel, clock, user_packages
        self._tallies: dict[tuple[int, int], _Tally] = {}
        self._ticked_at = clock()

    def tick(self) -> None:
        """Note which loaders starve their consumers, and take at most one sample."""
        now = self._clock()
        elapsed, self._ticked_at = now - self._ticked_at, now
        meters = self._channel.meters() if self._channel else {}
        due = []
        for pid, own in meters.items():
            for index, meter in enumerate(own):
                tally = self._tallies.setdefault((pid, index), _Tally())
                if self._is_starved(tally, meter, now, elapsed) and self._wants_sample(tally, now):
                    due.append((tally.budget.spent_at, pid, index, meter))
        if due:
            _, pid, index, meter = min(due)
            self._sample(pid, index, meter, now)
        if len(self._tallies) > _MOST_TALLIES:
            self._tallies = {key: tally for key, tally in self._tallies.items() if key[0] in meters}

    @property
    def may_advise(self) -> bool:
        """Whether the job has used a loader."""
        return bool(self._tallies)

    def fill(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with its loaders, and the source lines that they refer to."""
        all_records = self._channel.all_records() if self._channel else []
        if not any(records.counters.meters for records in all_records):
            return snapshot
        from hangdoctor.collect.dataloader.timing import read_loaders

        sources = job_sources(all_records, self._user_packages)
        loaders = [
            replace(loader, starvation=self._tallies.get(key, _Tally()).starvation())
            for key, loader in read_loaders(all_records, sources).items()
        ]
        return _with_sources(snapshot, loaders, sources)

    def _is_starved(self, tally: _Tally, meter: Meter, now: float, elapsed: float) -> bool:
        total = meter.waited_by(now)
        waited, batches = total - tally.waited_s, meter.batches - tally.batches
        tally.waited_s, tally.batches = total, meter.batches
        starved = waited >= max(STARVED_SHARE * elapsed, SLOW_BATCH_S * batches)
        if starved:
            tally.starved_s += min(waited, elapsed, _LONGEST_TICK_S)
        return starved

    def _wants_sample(self, tally: _Tally, now: float) -> bool:
        return tally.starved_s >= _PATIENCE_S and bool(tally.batches) and tally.budget.allows(now)

    def _sample(self, pid: int, index: int, meter: Meter, now: float) -> None:
        tally = self._tallies[pid, index]
        tally.budget.spent_at = now
        if tally.epochs != meter.epochs or not tally.threads:
            self._find_threads(tally, pid, index)
            tally.epochs = meter.epochs
        states = {thread: state for thread in tally.threads if (state := cpu.scheduling(*thread))}
        if not states:
            # The next epoch's workers are still starting.
            tally.threads = []
            return
        for thread, state in states.items():
            if thread in tally.scheduled:
                at, before = tally.scheduled[thread]
                tally.cpu_s += state.cpu_s - before.cpu_s
                tally.queued_s += state.queued_s - before.queued_s
                tally.watched_s += now - at
        tally.scheduled = {thread: (now, state) for thread, state in states.items()}
        tally.budget.spend(now)
        thread = list(states)[tally.budget.rounds % len(states)]
        if (threads := tally.budget.threads(self._channel, thread[0])) is not None:
            frames = _fetching_stack(threads, thread[1])
            tally.seen[frames] += 1
            tally.running[frames] += states[thread].running

    def _find_threads(self, tally: _Tally, pid: int, index: int) -> None:
        from hangdoctor.collect.dataloader.timing import fetching_threads

        records = self._channel.records(pid) if self._channel else None
        tally.threads = fetching_threads(records, index) if records else []
        tally.cores = cpu.usable_cores(pid) or tally.cores


def _fetching_stack(threads: list[RawThread], tid: int) -> Stack:
    # Up to Python 3.10 py-spy gives no thread ids without pausing.
    for thread in [thread for thread in threads if thread.tid == tid] or threads:
        stack = stack_of(thread)
        depth = next((depth for depth, (_, file, _) in enumerate(stack) if file.endswith(FETCHER_FILE)), None)
        if depth is not None:
            inside = stack[:depth]
            return inside if len(inside) <= 2 * _END_FRAMES else inside[:_END_FRAMES] + inside[-_END_FRAMES:]
    return ()


def _with_sources(snapshot: Snapshot, loaders: list[Loader], sources: Sources) -> Snapshot:
    """Return the snapshot with the loaders, and with the source text of every frame that they hold."""
    used: list[Frame] = []

    def with_text(frame: Frame) -> Frame:
        read = sources.frame(frame.function, frame.file, frame.line, False)
        used.append(replace(frame, user=read.user))
        return Frame(read.function, read.file, read.line, read.user, source=read.source)

    def stack(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
        return tuple(map(with_text, frames))

    def complete(loader: Loader) -> Loader:
        changes = [
            replace(
                change,
                frame=change.frame and with_text(change.frame),
                reader=change.reader and with_text(change.reader),
            )
            for change in loader.changes
        ]
        if starvation := loader.starvation:
            samples = tuple(replace(sample, frames=stack(sample.frames)) for sample in starvation.samples)
            loader = replace(loader, starvation=replace(starvation, samples=samples))
        return replace(
            loader, made_at=stack(loader.made_at), iterated_at=stack(loader.iterated_at), changes=tuple(changes)
        )

    completed = tuple(map(complete, loaders))
    return with_excerpts(replace(snapshot, loaders=completed), used, sources)
