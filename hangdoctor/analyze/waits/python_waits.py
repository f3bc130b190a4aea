"""The waits on Python's own objects: those inside a library's function, and those that have no frame."""

from __future__ import annotations

import re

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.analyze.waits.types import Resource, Timeout, Wait, identity
from hangdoctor.libraries.calls import FRAMELESS_WAITS, TAKES_LOCK, WAITING_METHODS
from hangdoctor.libraries.frames import Frames, find, function_of, is_at, user_frames, waiting_frames
from hangdoctor.libraries.known.multiprocessing import PROXY_METHODS
from hangdoctor.libraries.objects import number, resource_type
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Call, Frame, Value
from hangdoctor.model.snapshot import OpenFile, Process, Thread
from hangdoctor.model.waits import Op, ResourceId, ResourceType, Space

# What an operation waits on, where its object cannot be read.
USUAL_RESOURCE = {
    Op.LOCK: ResourceType.LOCK,
    Op.SEMAPHORE: ResourceType.SEMAPHORE,
    Op.FUTURE: ResourceType.FUTURE,
    Op.FILE_LOCK: ResourceType.LOCK_FILE,
    Op.GET: ResourceType.QUEUE,
    Op.PUT: ResourceType.QUEUE,
    Op.TASKS: ResourceType.QUEUE,
}
# From Python 3.11 on, a frame's name has its class.
_SIGNAL_CLASSES = {"Event": ResourceType.EVENT, "Condition": ResourceType.CONDITION, "Barrier": ResourceType.BARRIER}
# A receiver that is no plain path of names.
_UNNAMEABLE = re.compile(r"…|(?<!get_lock)\(\)")


def in_library(process: Process, thread: Thread, frames: Frames, files: tuple[OpenFile, ...]) -> Wait | None:
    """Return the wait that the library functions at the top of a stack make."""
    run = waiting_frames(frames)
    named = [
        (frame, op)
        for frame, op in run
        if op and (not is_at(frame, Place.ENTERS_CONTEXT) or resource_type(_object_of(frame)))
    ]
    if not named:
        return None
    if is_at(run[-1][0], Place.CALLS_PROXY):
        return _through_proxy(process, frames, run[-1][0])
    inner = run[0][0]
    shared = is_at(inner, Place.SHARED_WAIT)
    # A thread that cannot even take a queue's or an event's mutex waits for that lock.
    frame, op = named[0] if named[0][1] is Op.LOCK and not shared else named[-1]
    if op is Op.EVENT_LOOP:
        return _of_event_loop(process, thread, files)
    value = _object_of(frame)
    if is_at(frame, Place.FEEDS_QUEUE) and is_at(inner, Place.WAITS_ON_CONDITION):
        # It has nothing to send, and only a put() on its queue wakes it.
        return Wait(Op.SIGNAL, Resource(ResourceType.CONDITION, identity(process, value)))
    kind = _type_of(op, frame, value)
    op = Op.SEMAPHORE if kind is ResourceType.SEMAPHORE else op
    known = identity(process, value)
    if has(op, Trait.ON_QUEUE) and not known and len(files) == 1:
        known = ResourceId.parse(files[0].target)
    label = f"of {value.fields['module']}" if value and "module" in value.fields else _label(frames, value, len(run))
    return Wait(
        op,
        Resource(kind, known, label, value, shared),
        _timeout(frame, value, frames[: len(run) + 1]),
        queued=has(op, Trait.ON_QUEUE) and _is_behind_queue_lock(thread, inner),
        owner=number(value, "owner") or None,
    )


def in_own_call(process: Process, thread: Thread, frames: Frames, on_futex: bool = False) -> Wait | None:
    """Recognise a wait that is written in C, and so has no frame: `with lock:`, `SimpleQueue.get()`."""
    call = thread.syscall
    if not frames or (call and call.futex not in ("lock", "semaphore")):
        return None
    waits = (_frameless(process, thread, frames[0], asked, on_futex) for asked in frames[0].calls)
    found = [wait for wait in waits if wait]
    if call and not found and call.address in process.semaphores:
        semaphore = ResourceId(Space.SEMAPHORE, str(process.semaphores[call.address or 0]))
        return Wait(Op.LOCK, Resource(ResourceType.LOCK, semaphore, shared=True))
    # In `with first, second:` the futex tells which.
    for wait in found:
        if call and call.address in (number(wait.resource.value, "handle"), number(wait.resource.value, "sem")):
            return wait
    if not found and call and (through_helper := _use_at_line(frames[0])):
        return through_helper
    return found[-1] if found else None


def _frameless(process: Process, thread: Thread, frame: Frame, asked: Call, on_futex: bool) -> Wait | None:
    call, value = thread.syscall, frame.values.get(asked.receiver)
    kind, basis = resource_type(value), Basis.OWNER
    if value is None:
        kind, basis = _unread_type(asked, on_futex or call is not None)
    if kind is None or not (op := FRAMELESS_WAITS.get((kind, asked.method))):
        return None
    shared = bool(call and call.futex == "semaphore") or number(value, "sem") is not None
    resource = Resource(USUAL_RESOURCE[op], identity(process, value), asked.receiver, value, shared)
    timeout = Timeout.NONE if asked.method == "__enter__" else Timeout.UNKNOWN
    return Wait(op, resource, timeout, basis, owner=number(value, "owner") or None)


def _use_at_line(frame: Frame) -> Wait | None:
    """Recognise a lock that the line gets from a call, as in `with self.lock_for(key):`."""
    uses = [use for use in frame.uses or () if use.call.line == use.via == frame.line and use.call.method in TAKES_LOCK]
    if len(uses) != 1 or not (known := ResourceId.parse(uses[0].resource)):
        return None
    return Wait(Op.LOCK, Resource(ResourceType.LOCK, known, uses[0].call.receiver, shared=known.is_shared))


def _unread_type(call: Call, on_futex: bool) -> tuple[ResourceType | None, Basis]:
    """Tell what a receiver is from the call on it, where the object could not be read."""
    if call.method == "get":
        return ResourceType.QUEUE if on_futex else None, Basis.SOURCE
    if on_futex or call.method == "acquire":
        return ResourceType.LOCK, Basis.SOURCE
    return ResourceType.LOCK if _is_spelled_like_lock(call.receiver) else None, Basis.GUESS


def _is_spelled_like_lock(receiver: str) -> bool:
    """A last resort for a `with` line in pasted text."""
    return bool(re.search(r"(?i)(?<![bc])lock|mutex", receiver))


def _of_event_loop(process: Process, thread: Thread, files: tuple[OpenFile, ...]) -> Wait:
    has_tasks = any(other.runs_on == thread.ident for other in process.threads if other.runs_on)
    remote = next((file for file in files if file.peer_address), None)
    if remote and not has_tasks:
        return Wait(Op.IO, Resource(ResourceType.SOCKET, ResourceId.parse(remote.target)))
    return Wait(Op.EVENT_LOOP)


def _object_of(frame: Frame) -> Value | None:
    if is_at(frame, Place.FEEDS_QUEUE):
        return frame.values.get("send_bytes")
    if is_at(frame, Place.ENTERS_CONTEXT):
        return frame.values.get("cm")
    if is_at(frame, Place.WAITS_ON_RECEIVER):
        return next((frame.values.get(call.receiver) for call in frame.calls), None)
    return frame.values.get("self")


def _type_of(op: Op, frame: Frame, value: Value | None) -> ResourceType:
    read = resource_type(value)
    if has(op, Trait.ON_QUEUE):
        return ResourceType.CONNECTION if is_at(frame, Place.USES_CONNECTION) else ResourceType.QUEUE
    if is_at(frame, Place.IMPORTS):
        return ResourceType.IMPORT_LOCK
    if op is Op.SIGNAL and not read:
        return _SIGNAL_CLASSES.get(frame.function.rpartition(".")[0], ResourceType.EVENT_OR_CONDITION)
    if op is Op.LOCK and read is not ResourceType.SEMAPHORE:
        return ResourceType.LOCK
    return read or USUAL_RESOURCE.get(op, ResourceType.UNKNOWN)


def _timeout(frame: Frame, value: Value | None, innermost: Frames) -> Timeout:
    if find(innermost, Place.RETRIES_WAIT) and not number(value, "timeout"):
        return Timeout.RETRIED
    given = frame.values.get("timeout")
    return Timeout.UNKNOWN if given is None else Timeout.of(given.type != "NoneType")


def _is_behind_queue_lock(thread: Thread, inner: Frame) -> bool:
    """In a multiprocessing queue, the only semaphores are its two locks, and the one that `put` takes for room."""
    if is_at(inner, Place.TAKES_SHARED_LOCK):
        return True
    if not is_at(inner, Place.USES_PROCESS_QUEUE) or is_at(inner, Place.AWAITS_QUEUE_ROOM):
        return False
    if thread.syscall:
        return thread.syscall.futex == "semaphore"
    return any(call.method.endswith("acquire") or call.method == "__enter__" for call in inner.calls)


def _through_proxy(process: Process, frames: Frames, frame: Frame) -> Wait:
    value, method = frame.values.get("self"), frame.values.get("methodname")
    callers = frames[frames.index(frame) + 1 :]
    called = method.text if method and method.text else function_of(callers[0]) if callers else ""
    op = PROXY_METHODS.get(called, Op.GET)
    kind = resource_type(value) or USUAL_RESOURCE.get(op, ResourceType.QUEUE)
    resource = Resource(kind, identity(process, value), _label(frames, value, 0), value, shared=True, proxied=True)
    return Wait(Op.SEMAPHORE if kind is ResourceType.SEMAPHORE else op, resource)


def _label(frames: Frames, value: Value | None, library_depth: int) -> str:
    """Return the expression by which the user's line refers to what it waits on."""
    for frame in user_frames(frames)[:1]:
        calls = [call for call in frame.calls if call.receiver and not _UNNAMEABLE.search(call.receiver)]
        for call in calls:
            if value and (found := frame.values.get(call.receiver)) and found.address == value.address:
                return call.receiver
        # The proxy's generated method, or Barrier.wait, may lie between.
        if frames.index(frame) <= library_depth or not library_depth:
            return next((call.receiver for call in calls if call.method in WAITING_METHODS), "")
    return ""
