"""The one table of what each operation is like. A new operation needs a row here, and may need edges."""

from __future__ import annotations

from enum import Flag, auto
from typing import Literal, NamedTuple

from hangdoctor.model.waits import Op


class Trait(Flag):
    NONE = 0
    # Only a thread of the job can end it, so it can be part of a proof.
    PROVABLE = auto()
    # No particular thread owes an end to it.
    OWNERLESS = auto()
    # Its edges may miss whoever will end it, so work elsewhere in the job may be what it waits for.
    UNTRACEABLE = auto()
    # A wait inside torch's C++ can look like this from outside.
    OPAQUE = auto()
    ON_QUEUE = auto()
    # The thread waits for something to be signalled.
    SIGNALLED = auto()
    # The thread waits for a worker or a child to finish.
    JOINS = auto()
    # The thread waits for what other threads or processes deliver.
    AWAITS_DELIVERY = auto()
    ON_RANKS = auto()
    # What serves until it is told to stop waits like this.
    SERVING = auto()
    # Something outside the job, or time, may end it.
    EXTERNAL = auto()
    # The standard library's line says nothing that the words do not.
    PLAIN = auto()


class Traits(NamedTuple):
    flags: Trait
    # What a thread does, and how that reads when whom it waits for is named next. `{}` is the resource.
    doing: str
    link: str = ""
    # The methods by which another thread ends it, and the use of a queue that the probe records for such a thread.
    ended_by: frozenset[str] = frozenset()
    recorded_use: Literal["put", "get", ""] = ""


def _methods(names: str) -> frozenset[str]:
    return frozenset(names.split())


_T = Trait
_OPEN = _T.PROVABLE | _T.OWNERLESS | _T.UNTRACEABLE
_JOIN = _T.PROVABLE | _T.JOINS | _T.PLAIN
_OUTSIDE = _T.UNTRACEABLE | _T.OPAQUE | _T.EXTERNAL

TRAITS = {
    Op.LOCK: Traits(_T.PROVABLE | _T.UNTRACEABLE, "waits for {}", "waits for {}, held by", _methods("release")),
    Op.SEMAPHORE: Traits(
        _OPEN | _T.SIGNALLED | _T.SERVING, "waits for {}", "waits for {}, to be released by", _methods("release")
    ),
    Op.GET: Traits(
        _OPEN | _T.ON_QUEUE | _T.AWAITS_DELIVERY | _T.SERVING | _T.PLAIN,
        "waits for an item on {}",
        "waits on {}, fed by",
        _methods("put put_nowait send send_bytes"),
        "put",
    ),
    Op.PUT: Traits(
        _OPEN | _T.ON_QUEUE | _T.PLAIN,
        "waits for room in {}",
        "waits for room in {}, read by",
        _methods("get get_nowait recv recv_bytes"),
        "get",
    ),
    Op.TASKS: Traits(
        _OPEN | _T.ON_QUEUE | _T.AWAITS_DELIVERY,
        "waits for every task_done() of {}",
        "waits for a task_done() from",
        _methods("task_done"),
        "get",
    ),
    Op.SIGNAL: Traits(
        _OPEN | _T.SIGNALLED | _T.SERVING, "waits for {}", "waits for {}, due from", _methods("set notify notify_all")
    ),
    Op.FUTURE: Traits(
        _OPEN | _T.SIGNALLED | _T.JOINS | _T.AWAITS_DELIVERY,
        "waits for {}",
        "waits for {}, due from",
        _methods("set_result set_exception"),
    ),
    Op.THREAD: Traits(_JOIN, "waits for a thread to end", "waits for"),
    Op.ALL_THREADS: Traits(_JOIN, "waits at exit for the other threads", "waits at exit for"),
    Op.PROCESS: Traits(_JOIN | _T.AWAITS_DELIVERY, "waits for a process to end", "waits for"),
    Op.BATCH: Traits(_T.PROVABLE | _T.AWAITS_DELIVERY | _T.PLAIN, "waits for a batch", "waits for a batch from"),
    Op.POOL: Traits(
        _JOIN | _T.UNTRACEABLE | _T.AWAITS_DELIVERY, "waits for a pool's result", "waits for a result from"
    ),
    Op.COLLECTIVE: Traits(_T.ON_RANKS, "waits in {}", "waits in {} for"),
    Op.RENDEZVOUS: Traits(_T.ON_RANKS, "waits in {}", "waits in {} for"),
    Op.GPU: Traits(_T.NONE, "waits for the GPU in {}"),
    Op.BACKWARD: Traits(_T.PROVABLE | _T.PLAIN, "waits in backward()", "waits in backward() for"),
    Op.IO: Traits(_OUTSIDE, "waits on {}", "waits on {}, served by"),
    Op.ACCEPT: Traits(_OUTSIDE | _T.SERVING, "waits for a connection"),
    Op.FILE_LOCK: Traits(_T.UNTRACEABLE | _T.OPAQUE, "waits for {}", "waits for {}, held by"),
    Op.INPUT: Traits(_T.NONE, "waits for input"),
    Op.OUTPUT: Traits(_T.NONE, "waits for its output to be read"),
    Op.EVENT_LOOP: Traits(
        _OPEN | _T.SIGNALLED | _T.SERVING, "has an event loop with nothing to run", "runs an event loop for"
    ),
    Op.GIL: Traits(_T.UNTRACEABLE, "waits for the GIL", "waits for the GIL, held by"),
    Op.NATIVE: Traits(_T.PROVABLE | _T.UNTRACEABLE | _T.OPAQUE, "waits inside native code"),
    Op.SLEEP: Traits(_OUTSIDE | _T.SERVING, "sleeps"),
    Op.PAUSE: Traits(_T.UNTRACEABLE | _T.SERVING, "waits for a signal"),
    Op.RUNNING: Traits(_T.OPAQUE, "runs"),
    Op.STOPPED: Traits(_T.NONE, "is stopped"),
    Op.GONE: Traits(_T.NONE, "is gone"),
    Op.UNKNOWN: Traits(_OUTSIDE, "stands here"),
}


def has(op: Op, trait: Trait) -> bool:
    return trait in TRAITS[op].flags


def ops_with(trait: Trait) -> list[Op]:
    return [op for op in Op if has(op, trait)]
