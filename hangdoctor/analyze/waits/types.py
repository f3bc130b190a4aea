"""What one thread waits for."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from hangdoctor.model.frames import Value
from hangdoctor.model.history import Collective
from hangdoctor.model.snapshot import OpenFile


class Op(Enum):
    LOCK = auto()
    SEMAPHORE = auto()
    # An item of a queue or pipe; room in one; the task_done() calls of one.
    GET = auto()
    PUT = auto()
    TASKS = auto()
    # An event, condition or barrier.
    SIGNAL = auto()
    FUTURE = auto()
    # The end of a thread; of all non-daemon threads, at exit; of a process.
    THREAD = auto()
    ALL_THREADS = auto()
    PROCESS = auto()
    # A DataLoader's next batch; a pool's result.
    BATCH = auto()
    POOL = auto()
    # Other ranks: in a collective; before there is a process group. A CUDA call.
    COLLECTIVE = auto()
    RENDEZVOUS = auto()
    GPU = auto()
    # A socket, FIFO, device or file system.
    IO = auto()
    ACCEPT = auto()
    FILE_LOCK = auto()
    # A person; a reader outside the job.
    INPUT = auto()
    OUTPUT = auto()
    # An asyncio loop with nothing to run and no connection open.
    EVENT_LOOP = auto()
    GIL = auto()
    # Inside native code, on something that is not a mutex.
    NATIVE = auto()
    SLEEP = auto()
    PAUSE = auto()
    RUNNING = auto()
    STOPPED = auto()
    GONE = auto()
    UNKNOWN = auto()


# What the resource is called where its object cannot be read.
NOUNS = {Op.LOCK: "lock", Op.SEMAPHORE: "semaphore", Op.FUTURE: "future", Op.FILE_LOCK: "lock file"}
QUEUE_KINDS = (Op.GET, Op.PUT, Op.TASKS)


@dataclass(frozen=True)
class Wait:
    kind: Op
    # What the resource is (`queue`), the user's expression for it (`self.jobs`), and its identity.
    noun: str = ""
    name: str = ""
    key: str = ""
    value: Value | None = None
    # Whether other processes can end the wait.
    shared: bool = False
    # Whether a timer ends it. None: not known.
    timed: bool | None = None
    # A timed wait that its library merely repeats, such as a DataLoader's poll. It counts as untimed.
    retried: bool = False
    # The user's loop asks again and again, with or without sleeping in between.
    polling: bool = False
    # The thread stands behind the queue's own read or write lock, not at the pipe.
    queued: bool = False
    files: tuple[OpenFile, ...] = ()
    # For a lock: its owner's thread ident or kernel id, where the lock records one.
    owner: int | None = None
    collective: Collective | None = None
