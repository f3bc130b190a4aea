"""What a rank did before it came to its collective, which its stack no longer shows."""

from __future__ import annotations

from hangdoctor.model.base import Record
from hangdoctor.model.frames import Frame


class Group(Record, frozen=True):
    """A rank's default process group."""

    backend: str = ""
    # None if the job is set up to outlive it.
    timeout_s: float | None = None


class Deferred(Record, frozen=True):
    """A request for a collective that a framework issues later, such as a metric that is logged with `sync_dist`."""

    name: str
    # The framework's object that keeps the request.
    address: int
    frames: tuple[Frame, ...] = ()


class Named(Record, frozen=True):
    """A module, a parameter or a flag, with the user's line that uses or sets it if that was found."""

    name: str
    frame: Frame | None = None


class CallSite(Record, frozen=True):
    """A place that has issued collectives."""

    # Equal on all ranks for one operation from one stack.
    id: int
    operation: str
    frames: tuple[Frame, ...] = ()


class RankState(Record, frozen=True):
    """What is read once, when a hang is called."""

    # The parameters that DDP still expects a gradient for, though backward() has returned.
    unused_parameters: tuple[Named, ...] = ()
    # FSDP's modules that have been called since the latest backward pass ended.
    sharded_calls: tuple[Named, ...] = ()
    # Its flags that are set, and are not on some other rank.
    flags: tuple[Named, ...] = ()
    # By group and sequence number, the id of the site of each of its latest collectives.
    history: dict[str, dict[int, int]] = {}
    sites: tuple[CallSite, ...] = ()
