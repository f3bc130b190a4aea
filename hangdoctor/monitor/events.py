"""What a Monitor tells the front end that runs it."""

from __future__ import annotations

from dataclasses import dataclass

from hangdoctor.model.snapshot import Snapshot


@dataclass(frozen=True)
class Sampled:
    """A sample was taken because no counter moved. Its `watch.state` says how it was judged."""

    snapshot: Snapshot


@dataclass(frozen=True)
class Stalled:
    """The job makes no progress, but is not called hung yet. The snapshot is the monitor's new `stall_snapshot`."""

    snapshot: Snapshot


@dataclass(frozen=True)
class NoticeDue:
    """A stall has lasted long enough to be worth a word, though no verdict. It comes at most once for each."""

    snapshot: Snapshot
    # None if no timeout applies.
    report_in_s: float | None


@dataclass(frozen=True)
class Hang:
    """The job is proven deadlocked, or has used up a timeout. It comes once for each hang."""

    snapshot: Snapshot


@dataclass(frozen=True)
class Recovered:
    """The job makes progress again after a Hang."""


@dataclass(frozen=True)
class RanksLost:
    """Ranks died during a stall, so no Recovered follows. It comes again when more is known."""

    # The last sample in which they were well.
    stall: Snapshot
    ranks: tuple[int, ...]
    # Under torchrun: no hang had been called, and torch's own timeout ended the stall.
    timed_out: bool = False
    # The job runs on without them, as it does when its launcher has started new ranks.
    went_on: bool = False


@dataclass(frozen=True)
class AdviceDue:
    """The job has been timed for long enough that this is worth a diagnosis."""


@dataclass(frozen=True)
class Unreported:
    """The job waits for a Python process that has no probe. It comes once."""

    pid: int

    @property
    def warning(self) -> str:
        return (
            f"process {self.pid} cannot report its progress, so no timeout applies while it runs. Usual causes: "
            "python -I, -E or -S, a cleared environment, a change of user, Python before 3.9"
        )


Event = Sampled | Stalled | NoticeDue | Hang | Recovered | RanksLost | AdviceDue | Unreported
