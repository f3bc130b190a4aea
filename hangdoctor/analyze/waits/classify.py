"""Reads one thread's wait from its frames and, where the kernel shows it, its system call."""

from __future__ import annotations

import re
from dataclasses import replace

from msgspec.structs import replace as replace_record

from hangdoctor.analyze.frames import find, function_of, loader_function, module_of, site, user_frames
from hangdoctor.analyze.landmarks import OPENMP
from hangdoctor.analyze.waits.objects import identity, noun_of, number
from hangdoctor.analyze.waits.polling import polled_wait
from hangdoctor.analyze.waits.primitives import CALLS, PROXY_METHODS, waiting_frames
from hangdoctor.analyze.waits.types import NOUNS, QUEUE_KINDS, Op, Wait
from hangdoctor.model.frames import Call, Frame, Value
from hangdoctor.model.snapshot import OpenFile, Process, Syscall, Thread

_WAITING_METHODS = {"get", "put", "join", "wait", "wait_for", "acquire", "__enter__", "result", "recv", "send", "poll"}
_PRINTING = re.compile(r"\bprint\(|std(out|err)\b|(stream|fp)\.(write|flush)")
# The DataLoader's loops that wait a few seconds at a time, for ever.
_RETRYING = {"_worker_loop", "_pin_memory_loop", "do_one_step", "_try_get_data", "_try_get_batch"}


def classify(process: Process, thread: Thread, frames: tuple[Frame, ...]) -> Wait:
    """Return what a thread waits for. `frames` are its own Python frames."""
    call = thread.syscall
    if thread.state in ("stopped", "traced", "frozen"):
        return Wait(Op.STOPPED)
    if thread.wants_gil or (call and call.futex == "gil"):
        return Wait(Op.GIL)
    if find(frames[:12], "datasets.utils.py_utils:iflatmap_unordered"):
        # `datasets.map` polls a Manager's queue for what its pool's workers report.
        return Wait(Op.POOL, key="proxy:", shared=True, timed=True, polling=True)
    if thread.state == "running":
        return polled_wait(process, frames) or Wait(Op.RUNNING)
    if call and call.inferred:
        return _inferred(process, thread, frames, call)
    files = tuple(process.files[fd] for fd in call.fds if fd in process.files) if call else ()
    if thread.runs_on:
        return _awaited(process, thread, frames)
    if call and call.futex == "mutex":
        return Wait(Op.LOCK, "native mutex", key=f"object:{call.address}", timed=False, owner=call.owner_tid)
    wait = _in_library(process, thread, frames, files) or _in_own_call(process, thread, frames)
    wait = wait or _in_kernel(thread, frames, files)
    if wait.kind is Op.SLEEP:
        return polled_wait(process, frames) or wait
    return replace(wait, files=files, timed=call.timed and not wait.retried) if call else wait


def _awaited(process: Process, task: Thread, frames: tuple[Frame, ...]) -> Wait:
    """Return an asyncio task's wait. Its connections are the ones that its loop watches."""
    calls = (thread.syscall for thread in process.threads if thread.ident == task.runs_on and thread.syscall)
    files = (process.files[fd] for call in calls for fd in call.fds if fd in process.files)
    remote = tuple(file for file in files if file.peer_address)
    wait = _in_library(process, task, frames, ())
    if not frames:
        return Wait(Op.FUTURE, "future")
    awaits_tasks = module_of(frames[0]).startswith("asyncio.t")
    reads = wait.kind is Op.IO if wait else bool(remote) and not awaits_tasks
    in_own_code = frames[0].user and not any(call.method.startswith("sock_") for call in frames[0].calls)
    if reads and not in_own_code:
        return Wait(Op.IO, "socket" if remote else "pipe", files=remote[:1])
    return wait or Wait(Op.FUTURE, "future")


def _inferred(process: Process, thread: Thread, frames: tuple[Frame, ...], call: Syscall) -> Wait:
    """Where the kernel shows only the family of the call, the frames say more, and they alone know of a timeout."""
    blind, on_futex = replace_record(thread, syscall=None), call.name == "futex"
    wait = _in_library(process, blind, frames, ())
    if wait:
        return replace(wait, queued=wait.queued and on_futex)
    if on_futex and thread.holds_gil:
        # Every wait of Python's own lets go of the GIL.
        return Wait(Op.LOCK, "native mutex")
    if on_futex:
        return _in_own_call(process, blind, frames, on_futex) or Wait(Op.NATIVE if frames else Op.UNKNOWN)
    files = tuple(process.files[fd] for fd in call.fds if fd in process.files)
    if call.name in ("write", "other") and frames and _PRINTING.search(frames[0].source):
        streams = (process.files[fd] for fd in (1, 2) if fd in process.files)
        if files := tuple(file for file in streams if file.kind == ("pipe" if call.name == "write" else "terminal")):
            return replace(_on_file("write", 1, files), files=files)
    wait = _in_kernel(blind if call.name in ("poll", "other") else thread, frames, files)
    if wait.kind is Op.SLEEP:
        return polled_wait(process, frames) or wait
    return replace(wait, files=files, timed=False if call.name == "open" or wait.noun == "raw pipe" else None)


def _in_library(
    process: Process, thread: Thread, frames: tuple[Frame, ...], files: tuple[OpenFile, ...]
) -> Wait | None:
    run = waiting_frames(frames)
    named = [(frame, kind) for frame, kind in run if kind]
    if not named:
        return None
    # A thread that cannot even take a queue's or an event's mutex waits for that lock.
    frame, kind = named[0] if named[0][1] is Op.LOCK and module_of(named[0][0]) == "threading" else named[-1]
    inner = run[0][0]
    value = frame.values.get("self")
    shared = module_of(inner).startswith(("multiprocessing", "selectors")) and kind is not Op.EVENT_LOOP
    if site(run[-1][0]) == "multiprocessing.managers:_callmethod":
        return _through_proxy(process, frames, run[-1][0])
    has_tasks = any(other.runs_on == thread.ident for other in process.threads if other.runs_on)
    if kind is Op.EVENT_LOOP and not has_tasks and (remote := [file for file in files if file.peer_address]):
        return Wait(Op.IO, "socket", key=remote[0].target)
    if function_of(frame) == "_feed":
        if module_of(inner) == "threading":
            return Wait(Op.SIGNAL, "condition")
        value = frame.values.get("send_bytes")
    elif module_of(frame) == "logging" or site(frame) == "concurrent.futures.thread:_worker":
        value = next((frame.values.get(call.receiver) for call in frame.calls), None)
    noun = _noun(kind, frame, value)
    if kind is Op.LOCK and noun == "semaphore":
        kind = Op.SEMAPHORE
    key = identity(process, value) if noun_of(value) else ""
    if kind in QUEUE_KINDS and not key and len(files) == 1:
        key = files[0].target
    timeout = frame.values.get("timeout")
    in_loader_loop = any(loader_function(f) in _RETRYING for f in frames[: len(run) + 1])
    retried = in_loader_loop and not number(value, "timeout")
    timed = None if timeout is None else timeout.type != "NoneType"
    return Wait(
        kind,
        noun,
        f"of {value.fields['module']}" if value and "module" in value.fields else _name(frames, value, len(run)),
        key,
        value,
        shared,
        timed=False if retried else timed,
        retried=retried,
        queued=kind in QUEUE_KINDS and _behind_queue_lock(thread, inner),
        owner=number(value, "owner") or None,
    )


def _noun(kind: Op, frame: Frame, value: Value | None) -> str:
    if kind in QUEUE_KINDS:
        return "pipe" if module_of(frame) == "multiprocessing.connection" else "queue"
    if module_of(frame) == "importlib._bootstrap":
        return "import lock"
    if kind is Op.SIGNAL and not noun_of(value):
        owner = frame.function.rpartition(".")[0].lower()
        return owner if owner in ("event", "condition", "barrier") else "event or condition"
    return "lock" if kind is Op.LOCK and noun_of(value) != "semaphore" else noun_of(value) or NOUNS.get(kind, "")


def _behind_queue_lock(thread: Thread, inner: Frame) -> bool:
    if site(inner) == "multiprocessing.synchronize:__enter__":
        return True
    on_semaphore = thread.syscall is None or thread.syscall.futex == "semaphore"
    return on_semaphore and module_of(inner) == "multiprocessing.queues" and bool(re.search("rlock|wacq", inner.source))


def _through_proxy(process: Process, frames: tuple[Frame, ...], frame: Frame) -> Wait:
    value, method = frame.values.get("self"), frame.values.get("methodname")
    caller = frames[frames.index(frame) + 1 :][:1]
    called = method.text if method and method.text else function_of(caller[0]) if caller else ""
    kind = PROXY_METHODS.get(called, Op.GET)
    noun = noun_of(value) or NOUNS.get(kind, "queue")
    kind = Op.SEMAPHORE if noun == "semaphore" else kind
    return Wait(kind, noun, _name(frames, value, 0), identity(process, value), value, shared=True)


def _name(frames: tuple[Frame, ...], value: Value | None, library_depth: int) -> str:
    """Return the expression by which the user's line refers to what it waits on."""
    for frame in user_frames(frames)[:1]:
        calls = [call for call in frame.calls if call.receiver and not re.search(r"…|(?<!get_lock)\(\)", call.receiver)]
        for call in calls:
            if value and (found := frame.values.get(call.receiver)) and found.address == value.address:
                return call.receiver
        # The proxy's generated method, or Barrier.wait, may lie between.
        if frames.index(frame) <= library_depth or not library_depth:
            return next((call.receiver for call in calls if call.method in _WAITING_METHODS), "")
    return ""


def _in_own_call(process: Process, thread: Thread, frames: tuple[Frame, ...], on_futex: bool = False) -> Wait | None:
    """Recognise a wait that is written in C, and so has no frame: `with lock:`, `SimpleQueue.get()`."""
    call = thread.syscall
    if not frames or (call and call.futex not in ("lock", "semaphore")):
        return None
    frame = frames[0]
    found: list[Wait] = []
    for asked in frame.calls:
        value = frame.values.get(asked.receiver)
        noun = noun_of(value) or ("" if value else _guessed_noun(asked, on_futex or call is not None))
        if kind := CALLS.get((noun, asked.method)):
            noun = "lock" if kind is Op.LOCK else noun
            shared = bool(call and call.futex == "semaphore") or number(value, "sem") is not None
            timed = False if asked.method == "__enter__" else None
            owner = number(value, "owner") or None
            found.append(Wait(kind, noun, asked.receiver, identity(process, value), value, shared, timed, owner=owner))
    if call and not found and call.address in process.semaphores:
        return Wait(Op.LOCK, "lock", key=f"sem:{process.semaphores[call.address or 0]}", shared=True)
    # In `with first, second:` the futex tells which.
    exact = (w for w in found if call and call.address in (number(w.value, "handle"), number(w.value, "sem")))
    return next(exact, found[-1] if found else None)


def _guessed_noun(call: Call, blocked_on_futex: bool) -> str:
    if call.method == "get":
        return "queue" if blocked_on_futex else ""
    return "lock" if blocked_on_futex or call.method == "acquire" or "lock" in call.receiver.lower() else ""


def _in_kernel(thread: Thread, frames: tuple[Frame, ...], files: tuple[OpenFile, ...]) -> Wait:
    call = thread.syscall
    methods = {asked.method for asked in frames[0].calls} if frames else set()
    if "input" in methods or (find(frames[:8], "cmd:cmdloop", "pdb:interaction") and thread.state != "running"):
        return Wait(Op.INPUT)
    if thread.state == "disk":
        return Wait(Op.IO, "file system", call.path if call else "")
    if call is None:
        return _by_source(thread, methods)
    match call.name:
        case "read" | "write" | "poll" | "connect" if files:
            return _on_file(call.name, call.fds[0], files)
        case "read" | "write" | "poll" | "connect":
            return Wait(Op.IO)
        case "open":
            return Wait(Op.IO, "file", call.path)
        case "futex":
            return Wait(Op.NATIVE, name=call.library, shared=call.futex == "semaphore")
    kinds = {"sleep": Op.SLEEP, "pause": Op.PAUSE, "wait": Op.PROCESS, "accept": Op.ACCEPT}
    kind = (kinds | {"flock": Op.FILE_LOCK}).get(call.name, Op.UNKNOWN)
    return Wait(kind, NOUNS.get(kind, ""), timed=call.timed)


def _by_source(thread: Thread, methods: set[str]) -> Wait:
    """Tell a wait without the kernel's help, as in a pasted dump."""
    for names, kind in (
        ({"sleep"}, Op.SLEEP),
        ({"flock", "lockf"}, Op.FILE_LOCK),
        ({"waitpid", "system"}, Op.PROCESS),
        ({"recv", "recv_into", "recvfrom", "sendall", "connect"}, Op.IO),
    ):
        if methods & names:
            return Wait(kind, NOUNS.get(kind, ""), timed=kind is Op.SLEEP or None)
    native = [frame for frame in thread.frames if frame.native]
    if any(re.search("futex|cond_wait|barrier_wait|sem_wait|gomp|__kmp", f"{f.function} {f.file}") for f in native[:4]):
        pools = (frame.file.rpartition("/")[2] for frame in native if OPENMP.search(frame.file))
        return Wait(Op.NATIVE, name=next(pools, ""))
    return Wait(Op.UNKNOWN)


def _on_file(action: str, fd: int, files: tuple[OpenFile, ...]) -> Wait:
    file = next((file for file in files if file.peer_address), files[0])
    writing = action == "write" or (action == "poll" and not file.readable)
    if file.kind == "pipe":
        return Wait(Op.PUT if writing else Op.GET, "raw pipe", key=file.target, shared=True)
    if file.kind == "terminal" or (fd <= 2 and file.kind in ("socket", "fifo")):
        return Wait(Op.OUTPUT if writing else Op.INPUT)
    if file.kind == "socket":
        return Wait(Op.IO, "socket", key=file.target, shared=True)
    return Wait(Op.IO, "FIFO" if file.kind == "fifo" else "file", file.target, file.target, shared=True)
