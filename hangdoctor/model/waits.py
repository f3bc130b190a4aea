"""The terms that describe a wait. None of them is saved, so they may change."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Op(Enum):
    """What a thread is doing, or waiting for. `analyze/waits/traits.py` has the traits of each."""

    LOCK = auto()
    SEMAPHORE = auto()
    # An item of a queue or pipe.
    GET = auto()
    # Room in a queue or pipe.
    PUT = auto()
    # The task_done() calls of a queue.
    TASKS = auto()
    # An event, condition or barrier.
    SIGNAL = auto()
    FUTURE = auto()
    # The end of one thread.
    THREAD = auto()
    # At exit, the end of all threads that are no daemons.
    ALL_THREADS = auto()
    # The end of a process.
    PROCESS = auto()
    # A DataLoader's next batch.
    BATCH = auto()
    # A pool's result.
    POOL = auto()
    # Other ranks, in a collective or before there is a process group.
    COLLECTIVE = auto()
    RENDEZVOUS = auto()
    GPU = auto()
    # The hooks that a device's autograd thread runs for a backward() call.
    BACKWARD = auto()
    # A socket, FIFO, device or file system.
    IO = auto()
    ACCEPT = auto()
    FILE_LOCK = auto()
    # A person who should type.
    INPUT = auto()
    # A reader outside the job.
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


class ResourceType(Enum):
    """What is waited on. `findings/wording.py` has the noun for each."""

    UNKNOWN = auto()
    LOCK = auto()
    NATIVE_MUTEX = auto()
    IMPORT_LOCK = auto()
    # The locks inside a multiprocessing queue.
    READ_LOCK = auto()
    WRITE_LOCK = auto()
    SEMAPHORE = auto()
    QUEUE = auto()
    # One end of a multiprocessing Pipe(), which carries messages.
    CONNECTION = auto()
    # The kernel's pipe, which carries bytes.
    PIPE = auto()
    # A pipe whose other end no process of the job has.
    OUTSIDE_PIPE = auto()
    SOCKET = auto()
    FILE = auto()
    FIFO = auto()
    FILE_SYSTEM = auto()
    LOCK_FILE = auto()
    EVENT = auto()
    CONDITION = auto()
    EVENT_OR_CONDITION = auto()
    BARRIER = auto()
    FUTURE = auto()
    TASK = auto()
    THREAD = auto()
    PROCESS = auto()
    RESULT = auto()
    LOADER = auto()
    PROXY = auto()
    RENDEZVOUS = auto()
    EXIT_BARRIER = auto()
    COLLECTIVE = auto()
    STORE = auto()
    RPC = auto()
    # The collectives that DDP issues by itself.
    DDP_BACKWARD = auto()
    DDP_FORWARD = auto()
    DEVICE = auto()
    PEER_COPY = auto()


class Role(Enum):
    """What a thread is for. The value is the noun that reports use."""

    MAIN = "process"
    THREAD = "thread"
    NATIVE = "native thread"
    COROUTINE = "asyncio task"
    LOADER_WORKER = "DataLoader worker"
    POOL_WORKER = "pool worker"
    POOL_THREAD = "pool thread"
    POOL_HANDLER = "pool handler thread"
    REPLICA = "DataParallel replica"
    FEEDER = "queue feeder thread"
    PIN_MEMORY = "pin-memory thread"
    SHARER = "tensor-sharing thread"
    MANAGER = "Manager thread"
    LAUNCHER = "launcher"
    # Serves its own library only, and ends no wait outside it.
    HELPER = "helper"


class Space(Enum):
    """Where a resource's id is valid. The value starts the id's text form."""

    # An address: valid in one process, and in its forked children for their copy.
    OBJECT = "object"
    # The others are valid on one machine.
    SEMAPHORE = "sem"
    PROXY = "proxy"
    DESCRIPTOR = ""


class ResourceId(NamedTuple):
    """Equal for all references to one resource."""

    space: Space
    key: str

    @classmethod
    def parse(cls, text: str) -> ResourceId | None:
        """Return the id that a snapshot or the probe wrote as text, or None for no text."""
        prefix, _, key = text.partition(":")
        for space in (Space.OBJECT, Space.SEMAPHORE, Space.PROXY):
            if prefix == space.value:
                return cls(space, key)
        return cls(Space.DESCRIPTOR, text) if text else None

    @classmethod
    def of_object(cls, address: int) -> ResourceId:
        return cls(Space.OBJECT, str(address))

    @property
    def is_shared(self) -> bool:
        return self.space is not Space.OBJECT

    def __str__(self) -> str:
        return self.key if self.space is Space.DESCRIPTOR else f"{self.space.value}:{self.key}"
