"""What is measured all through a run, because one sample cannot show it: memory use and the loaders' timing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hangdoctor.collect.dataloader.sampler import LoaderSampler
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.system.memory_usage import ResourceMeter
from hangdoctor.model.snapshot import Snapshot


class Measurements:
    """For a job in this process's cgroup, whose limit and OOM kills it reads. So `attach` has none."""

    def __init__(
        self, roots: Callable[[], list[int]], channel: Channel | None, user_packages: Sequence[str] = ()
    ) -> None:
        self._roots, self._channel = roots, channel
        self._loaders = LoaderSampler(channel, user_packages=user_packages)
        self._resources = ResourceMeter()

    def tick(self) -> None:
        self._resources.sample(self._pids)
        self._loaders.tick()

    def advice_is_due(self) -> bool:
        return self._loaders.advice_is_due()

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        return self._loaders.fill(replace(snapshot, resources=self._resources.resources()))

    def _pids(self) -> set[int]:
        probed = self._channel.pids() if self._channel else []
        return {*self._roots(), *probed}
