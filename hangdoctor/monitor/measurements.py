"""What is measured all through a run, because one sample cannot show it: memory, and the loaders' and ranks' timing."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hangdoctor.collect.dataloader.sampler import LoaderSampler
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.ranks.sampler import RankSampler
from hangdoctor.collect.system.memory_usage import ResourceMeter
from hangdoctor.model.snapshot import Snapshot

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
        self._advice_at = clock() + _FIRST_ADVICE_S

    def tick(self) -> None:
        self._resources.sample(self._pids)
        self._loaders.tick()
        self._ranks.tick()

    def advice_is_due(self) -> bool:
        """Return True now and then during a long run that uses a loader, or has a rank that seems slow."""
        if self._clock() < self._advice_at or not (self._loaders.may_advise or self._ranks.may_advise):
            return False
        self._advice_at = self._clock() + _ADVICE_EVERY_S
        return True

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        return self._ranks.fill(self._loaders.fill(replace(snapshot, resources=self._resources.resources())))

    def _pids(self) -> set[int]:
        probed = self._channel.pids() if self._channel else []
        return {*self._roots(), *probed}
