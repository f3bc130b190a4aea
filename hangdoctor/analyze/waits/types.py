"""What one thread waits for."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from hangdoctor.analyze.basis import Basis
from hangdoctor.libraries.objects import resource_id
from hangdoctor.model.entries import Awaited
from hangdoctor.model.frames import Value
from hangdoctor.model.history import Collective
from hangdoctor.model.snapshot import OpenFile, Process
from hangdoctor.model.waits import Op, ResourceId, ResourceType

# A library that repeats a timed wait wakes at most this often.
_RETRY_PERIOD_S = 2.0


class Timeout(Enum):
    UNKNOWN = auto()
    NONE = auto()
    # A library repeats a short timed wait and does nothing in between, as a DataLoader does. It counts as NONE.
    RETRIED = auto()
    TIMED = auto()
    # The user's loop asks again and again, with or without sleeping in between.
    POLLED = auto()

    @classmethod
    def of(cls, timed: bool) -> Timeout:
        return cls.TIMED if timed else cls.NONE


@dataclass(frozen=True)
class Resource:
    type: ResourceType = ResourceType.UNKNOWN
    id: ResourceId | None = None
    # For reports only: the user's expression for it (`self.jobs`), its path, or the name of the call.
    label: str = ""
    value: Value | None = None
    # Whether other processes can act on it.
    shared: bool = False
    # Whether it lives in a Manager's process, and the thread talks to that.
    proxied: bool = False
    # The third-party package whose own object it is, what it stands for there, and an entry's words for that.
    package: str = ""
    awaited: Awaited | None = None
    what: str = ""


@dataclass(frozen=True)
class Wait:
    op: Op
    resource: Resource = field(default_factory=Resource)
    timeout: Timeout = Timeout.UNKNOWN
    # How it is known that the thread waits like this.
    basis: Basis = Basis.OWNER
    # The thread stands behind a queue's own read or write lock, not at its pipe.
    queued: bool = False
    files: tuple[OpenFile, ...] = ()
    # For a lock: its owner's thread ident or kernel id, where the lock records one.
    owner: int | None = None
    collective: Collective | None = None

    @property
    def timed(self) -> bool:
        return self.timeout in (Timeout.TIMED, Timeout.POLLED)

    @property
    def untimed(self) -> bool:
        """Return whether it is known that no timer ends the wait."""
        return self.timeout in (Timeout.NONE, Timeout.RETRIED)

    @property
    def polling(self) -> bool:
        return self.timeout is Timeout.POLLED

    def retries_in(self, seconds: float) -> float:
        """Return how often, at most, a library's retries wake the thread in so long."""
        return 1 + seconds / _RETRY_PERIOD_S if self.timeout is Timeout.RETRIED else 0


def identity(process: Process, value: Value | None) -> ResourceId | None:
    """Return the id of an object of some process, if it is a resource and that can be told."""
    if value is None:
        return None
    return resource_id(value, {fd: file.target for fd, file in process.files.items()}, process.semaphores)
