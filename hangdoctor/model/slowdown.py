"""Steps that have become slower than they were, and what their thread did meanwhile."""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.base import Record
from hangdoctor.model.dataloader import Sample

Unit = Literal["step", "batch", "mark"]
# Steps must take this many times as long as they did.
FACTOR = 3.0


class Speed(Record, frozen=True):
    """A process's steps at one time."""

    # How many it had made by then, and when that was, in seconds since the epoch.
    count: int
    at: float
    # Pauses between steps do not count.
    step_s: float
    # Resident, in bytes. 0: not known.
    memory: int = 0


class Slowdown(Record, frozen=True):
    """One process. A step here is an optimizer's, or without any a batch of one loader or a call of `progress()`."""

    pid: int
    unit: Unit
    # The last time at which its steps were still about as quick as they ever were, and now.
    before: Speed
    now: Speed
    gradual: bool = False
    # Whether steps are so slow that each was timed. If not, quick ones may alternate with short phases of validation.
    timed_singly: bool = False
    # Whether it is one of several ranks, which wait for each other.
    is_rank: bool = False
    # At most this share of the time went to waiting for a core, by any thread that the steps could depend on.
    queued_share: float = 0.0
    # The stepping thread's latest stacks. None: they could not be read.
    samples: tuple[Sample, ...] | None = ()

    @property
    def factor(self) -> float:
        return self.now.step_s / self.before.step_s

    @property
    def own_factor(self) -> float:
        """How many times slower the steps would still be on an idle machine."""
        return self.factor * (1 - self.queued_share)
