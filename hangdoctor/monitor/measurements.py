"""What is measured all through a run, because one sample cannot show it: memory, speed, loaders and ranks."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hangdoctor.collect.dataloader.sampler import LoaderSampler
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.ranks.sampler import RankSampler
from hangdoctor.collect.slowdown.sampler import SlowdownSampler
from hangdoctor.collect.system.memory_usage import ResourceMeter
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.monitor.pace import Pace

_FIRST_ADVICE_S, _ADVICE_EVERY_S = 120.0, 600.0


class Measurements:
    """For a job in this process's cgroup, whose limit and OOM kills it reads. So `attach` has none."""

    def __init__(
        self,
        roots: Callable[[], list[int]],
        channel: Channel | None,
        user_packages: Sequence[str] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._roots, self._channel, self._clock = roots, channel, clock
        self._loaders = LoaderSampler(channel, clock, user_packages)
        self._ranks = RankSampler(channel, clock, user_packages)
        self._resources = ResourceMeter()
        self._slowdowns = SlowdownSampler(channel, self._resources.resident, clock, user_packages)
        self.pace = Pace()
        self._advice_at, self._is_slow = clock() + _FIRST_ADVICE_S, False

    def tick(self) -> None:
        self._resources.sample(self._pids)
        # These come first, because they time the counters by the clock, and the others may take a sample.
        trainers = self._channel.trainers() if self._channel else {}
        self.pace.note(trainers, self._clock())
        self._slowdowns.tick(trainers)
        self._loaders.tick()
        self._ranks.tick()

    def advice_is_due(self) -> bool:
        """Return True when steps have become slow, and now and then in a long run with a loader or a slow rank."""
        was_slow, self._is_slow = self._is_slow, self._slowdowns.may_advise
        if self._is_slow and not was_slow:
            return True
        if self._clock() < self._advice_at or not (self._is_slow or self._loaders.may_advise or self._ranks.may_advise):
            return False
        self._advice_at = self._clock() + _ADVICE_EVERY_S
        return True

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        snapshot = replace(snapshot, resources=self._resources.resources())
        return self._slowdowns.fill(self._ranks.fill(self._loaders.fill(snapshot)))

    def _pids(self) -> set[int]:
        probed = self._channel.pids() if self._channel else []
        return {*self._roots(), *probed}
