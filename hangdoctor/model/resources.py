"""What explains a crash: the limits that a job ran into, and what it was doing with them. Sizes are in bytes."""

from __future__ import annotations

from hangdoctor.model.base import Record
from hangdoctor.model.frames import Frame


class SharedMemory(Record, frozen=True):
    """The mount at /dev/shm."""

    size: int
    used: int


class LoaderShape(Record, frozen=True):
    """How many batches a DataLoader keeps on their way."""

    batch_size: int | None = None
    workers: int = 0
    prefetch: int = 2
    # The batch that found no room, or its first tensor that did not.
    batch_bytes: int | None = None


class Circumstances(Record, frozen=True):
    """What the probe saw when an exception was raised. It looks only at what the exception's message points to."""

    # Where the trouble lies outside the traceback: the stack of the worker or replica whose error this one passes on,
    # or the definition of the function that cannot be pickled.
    frames: tuple[Frame, ...] = ()
    # The way to what cannot be pickled, such as `Scans.transform.steps[2]`.
    attribute: str = ""
    shared_memory: SharedMemory | None = None
    file_size_limit: int | None = None
    loader: LoaderShape | None = None
    descriptor_limit: int | None = None
    # How many descriptors are open, by what they are.
    descriptors: dict[str, int] = {}
    # The variable that keeps the most tensors in shared memory, its function and its length.
    keeper: tuple[str, str, int] | None = None


class Growth(Record, frozen=True):
    """A process's resident memory, when it was first and last sampled."""

    first: int
    last: int
    seconds: float


class Resources(Record, frozen=True):
    """What the supervisor measured from outside while the job ran."""

    # At its fullest.
    shared_memory: SharedMemory | None = None
    # Of the job's cgroup: its limit, and when its count of OOM kills was seen to rise.
    memory_limit: int | None = None
    oom_kills: tuple[float, ...] = ()
    growth: dict[int, Growth] = {}
