"""The objects that waits are about: which of their fields to read, and when two references mean the same one."""

from __future__ import annotations

from typing import NamedTuple

from hangdoctor.model.frames import Frame, Value
from hangdoctor.model.snapshot import Process


class Known(NamedTuple):
    noun: str
    # For the collector: field -> path from the object. It also resolves `fd` and `sem` to their inodes.
    fields: dict[str, str]


_SEMAPHORE = {"sem": "_semlock.@handle"}
_CONDITION = {"sem": "_cond._lock._semlock.@handle"}
_POOL_WORKERS = {"workers": "_pool._pool[]._popen.pid"}

KNOWN = {
    "_thread.lock": Known("lock", {"handle": "@handle"}),
    "_thread.RLock": Known("lock", {"handle": "@handle", "owner": "@owner"}),
    "_frozen_importlib._ModuleLock": Known("import lock", {"module": "name", "owner": "owner"}),
    "threading.Condition": Known("condition", {"lock": "_lock", "owner": "_lock.@owner"}),
    "threading.Event": Known("event", {}),
    "threading.Semaphore": Known("semaphore", {}),
    "threading.Barrier": Known("barrier", {"parties": "_parties"}),
    "threading.Thread": Known("thread", {"ident": "_ident"}),
    "queue.Queue": Known("queue", {"maxsize": "maxsize", "size": "queue#", "unfinished": "unfinished_tasks"}),
    "_queue.SimpleQueue": Known("queue", {}),
    "concurrent.futures._base.Future": Known("future", {}),
    "concurrent.futures.thread._WorkItem": Known("task", {"future": "future"}),
    "asyncio.queues.Queue": Known(
        "queue", {"maxsize": "_maxsize", "size": "_queue#", "unfinished": "_unfinished_tasks"}
    ),
    "asyncio.locks.Lock": Known("lock", {}),
    "asyncio.locks.Semaphore": Known("semaphore", {}),
    "asyncio.locks.Event": Known("event", {}),
    "asyncio.locks.Condition": Known("condition", {"lock": "_lock"}),
    "subprocess.Popen": Known("process", {"pid": "pid"}),
    "multiprocessing.process.BaseProcess": Known("process", {"pid": "_popen.pid"}),
    "multiprocessing.synchronize.Lock": Known("lock", _SEMAPHORE),
    "multiprocessing.synchronize.RLock": Known("lock", _SEMAPHORE),
    "multiprocessing.synchronize.Semaphore": Known("semaphore", _SEMAPHORE),
    "multiprocessing.synchronize.Condition": Known("condition", {"sem": "_lock._semlock.@handle"}),
    "multiprocessing.synchronize.Event": Known("event", _CONDITION),
    "multiprocessing.synchronize.Barrier": Known("barrier", _CONDITION | {"parties": "_parties"}),
    "multiprocessing.sharedctypes.SynchronizedBase": Known("lock", {"sem": "_lock._semlock.@handle"}),
    "multiprocessing.queues.Queue": Known("queue", {"fd": "_reader._handle", "maxsize": "_maxsize"}),
    "multiprocessing.queues.SimpleQueue": Known("queue", {"fd": "_reader._handle"}),
    "multiprocessing.connection._ConnectionBase": Known("pipe", {"fd": "_handle"}),
    "multiprocessing.managers.BaseProxy": Known("proxy", {"proxy": "_id", "typeid": "_token.typeid"}),
    "multiprocessing.pool.ApplyResult": Known("result", _POOL_WORKERS),
    "multiprocessing.pool.IMapIterator": Known("result", _POOL_WORKERS),
    "torch.utils.data.dataloader._BaseDataLoaderIter": Known(
        "loader", {"workers": "_workers[]._popen.pid", "timeout": "_timeout"}
    ),
    "torch.utils.file_baton.FileBaton": Known("lock file", {"path": "lock_file_path"}),
}
FIELDS = {name: known.fields for name, known in KNOWN.items()}
# The only local variables that are read, and only in library frames.
VARIABLES = (
    "self",
    "timeout",
    "worker_id",
    "idx",
    "send_bytes",
    "methodname",
    "lock_filename",
    "src",
    "dst",
    "rank",
    "world_size",
)

_PROXY_NOUNS = {"rlock": "lock", "boundedsemaphore": "semaphore", "joinablequeue": "queue"}


def noun_of(value: Value | None) -> str:
    """Return what an object is to its user, such as `queue`; empty if it is nothing that one waits on."""
    if value is None or value.type not in KNOWN:
        return ""
    if typeid := str(value.fields.get("typeid", "")).lower():
        return _PROXY_NOUNS.get(typeid, typeid)
    return KNOWN[value.type].noun


def number(value: Value | None, field: str) -> int | None:
    found = value.fields.get(field) if value else None
    return found if isinstance(found, int) else None


def identity(process: Process, value: Value | None) -> str:
    """Return a key that is equal for all references to one resource; empty if unknown.

    An `object:` key holds within one process, and in its forked children names their copy. Others hold on one machine.
    """
    if value is None:
        return ""
    if "proxy" in value.fields:
        return f"proxy:{value.fields['proxy']}"
    if (handle := number(value, "sem")) is not None:
        return f"sem:{process.semaphores[handle]}" if handle in process.semaphores else ""
    if (fd := number(value, "fd")) is not None:
        return process.files[fd].target if fd in process.files else ""
    # A condition is held by holding its lock.
    return f"object:{number(value, 'lock') or value.address}"


def last_name(expression: str) -> str:
    """Return the part of an expression that tends to survive being passed around: `self._jobs[0]` gives `jobs`."""
    return expression.removesuffix(".get_lock()").partition("[")[0].rpartition(".")[2].strip("_").lower()


def variable(frames: tuple[Frame, ...], name: str) -> Value | None:
    """Return the innermost library variable of a name."""
    return next((frame.values[name] for frame in frames if not frame.user and name in frame.values), None)
