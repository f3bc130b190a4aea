"""How long a job may stall: what the user has set, stretched by what the job has survived or has announced."""

from __future__ import annotations

from dataclasses import dataclass

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.model.snapshot import ChainState

DEFAULT_STALL_S = 120.0
BUSY_FACTOR = 10
# A default timeout stretches to this many times the longest such gap that the job has survived.
_STRETCH = 3


@dataclass(frozen=True)
class Limits:
    """A timeout of None is the default, which stretches up to a process group's; one that is given is exact."""

    stall_s: float | None = None
    busy_s: float | None = None
    # Whether a job that reads from a terminal is waiting for its user, and so is never hung.
    prompts_are_held: bool = True
    notice_s: float | None = None


class Timeouts:
    """Those of one run, test or cell."""

    def __init__(self, limits: Limits, channel: Channel | None) -> None:
        self.limits, self._channel = limits, channel
        # The longest `hangdoctor.expect` block that was open at the latest reading.
        self.phase_name, self.phase_s = "", 0.0
        self.longest_idle_s = self._longest_stall_s = 0.0

    @property
    def stall_s(self) -> float:
        stall_s = self.limits.stall_s or max(DEFAULT_STALL_S, _STRETCH * self.longest_idle_s)
        return max(stall_s, self.phase_s)

    @property
    def busy_s(self) -> float:
        busy_s = BUSY_FACTOR * (self.limits.stall_s or DEFAULT_STALL_S)
        if self.limits.stall_s is None:
            busy_s = max(busy_s, _STRETCH * self._longest_stall_s, self.stall_s)
        return max(self.limits.busy_s or busy_s, self.phase_s)

    def asked_s(self, state: ChainState) -> float:
        """Return the patience that the user has asked for, if any."""
        limits = self.limits
        return max(limits.stall_s or 0, self.phase_s, (state == "busy" and limits.busy_s) or 0)

    def read_phases(self) -> None:
        phases = self._channel.phases() if self._channel else []
        longest = max(phases, key=lambda phase: phase.seconds, default=None)
        self.phase_name, self.phase_s = (longest.name, longest.seconds) if longest else ("", 0.0)

    def survived_stall(self, seconds: float) -> None:
        self._longest_stall_s = max(self._longest_stall_s, seconds)

    def survived_idling(self, seconds: float) -> None:
        self.longest_idle_s = max(self.longest_idle_s, seconds)
