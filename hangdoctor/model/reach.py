"""What a thread's code can get at, as read from the job's memory."""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.base import Record

# What code can do beyond the objects that it refers to: call something, which may raise; raise; call sys.exit(); end
# its process at once; read, write or close any descriptor.
Effect = Literal["calls", "raise", "exit", "exit process", "descriptors"]


class Reach(Record, frozen=True):
    """Everything that some code can ever touch. Where a snapshot has no Reach, the code may do anything."""

    # The ids of the locks, queues and other resources that it can change.
    resources: tuple[str, ...] = ()
    effects: tuple[Effect, ...] = ()


class Scope(Record, frozen=True):
    """A call whose frame will not last, as the probe saw it: the function, and the addresses of its variables."""

    file: str
    first_line: int
    globals: int = 0
    variables: dict[str, int] = {}
