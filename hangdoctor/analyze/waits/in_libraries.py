"""Puts a wait inside a third-party package in that package's terms: whose object it is, and what it stands for."""

from __future__ import annotations

from dataclasses import replace
from fnmatch import fnmatchcase

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.analyze.waits.types import Resource, Timeout, Wait
from hangdoctor.libraries.calls import TAKES_LOCK, USES_DATABASE
from hangdoctor.libraries.frames import function_of, is_third_party, package_of, waiting_frames
from hangdoctor.libraries.objects import number
from hangdoctor.libraries.packages import entry_of, is_named_like_lock, is_named_like_pool, stands_at
from hangdoctor.model.entries import DeclaredWait
from hangdoctor.model.waits import Op, ResourceId, ResourceType, Role

_EVENTFD = "anon_inode:[eventfd]"
_NOT_WAITING = (Op.RUNNING, Op.GIL, Op.STOPPED, Op.INPUT, Op.OUTPUT, Op.COLLECTIVE, Op.RENDEZVOUS, Op.GPU, Op.BACKWARD)
_BETWEEN_PROCESSES = (ResourceType.PIPE, ResourceType.CONNECTION)
_DECLARED_OPS = {"reply": Op.IO, "lock-file": Op.FILE_LOCK}
# A pool's wait is this near the top of a library's frames.
_POOL_DEPTH = 3


def library_wait(index: ThreadIndex, node: Node) -> Wait | None:
    """Return a thread's wait with all that its being inside a library adds, or None if that is nothing."""
    if node.idle or node.op in _NOT_WAITING or not node.frames:
        return None
    if declared := _declared(index, node):
        return _as_declared(node, *declared)
    if polled := _on_contended_file(index, node):
        return polled
    if not (call := node.library):
        return None
    if node.op is Op.NATIVE or node.resource.type is ResourceType.NATIVE_MUTEX or is_woken_by_thread(node):
        return replace(node.wait, resource=replace(node.resource, package=call.name))
    caller = node.frames[len(waiting_frames(node.frames)) :][:1]
    if node.thread.runs_on and caller == call.frames[:1] != () and is_named_like_pool(caller[0]):
        # The connections of its loop are those of other tasks.
        return Wait(Op.FUTURE, Resource(ResourceType.FUTURE, package=package_of(call.frames[0]), awaited="slot"))
    if not _is_librarys_object(index, node):
        return None
    resource = replace(node.resource, package=package_of(call.frames[0]), label="")
    return replace(node.wait, resource=replace(resource, awaited="slot") if _is_slot(node) else resource)


def is_woken_by_thread(node: Node) -> bool:
    """Return whether a thread polls an eventfd, through which a library's other threads tell it of results."""
    return node.op is Op.IO and any(file.target == _EVENTFD for file in node.wait.files)


def is_plumbing(index: ThreadIndex, node: Node) -> bool:
    """Return whether an entry says that a thread only serves its library."""
    if node.thread.main or node.user_frames or node.role not in (Role.THREAD, Role.NATIVE):
        return False
    packages = dict.fromkeys(map(package_of, node.frames))
    entries = (*index.snapshot.entries, *filter(None, (entry_of(package, ()) for package in packages)))
    names = node.thread.name, node.thread.os_name
    return any(
        stands_at(node.frames, pattern) or any(fnmatchcase(name, pattern) for name in names if name)
        for entry in entries
        for pattern in entry.plumbing
    )


def _declared(index: ThreadIndex, node: Node) -> tuple[str, DeclaredWait] | None:
    """Return the innermost function that an entry calls a wait, with its package."""
    for frame in node.library.frames if node.library else ():
        entry = entry_of(package_of(frame), index.snapshot.entries)
        for wait in entry.waits if entry else ():
            if stands_at([frame], wait.call):
                return package_of(frame), wait
    return None


def _as_declared(node: Node, package: str, declared: DeclaredWait) -> Wait | None:
    wait = node.wait
    if node.op is Op.IO and declared.on in ("slot", "lock-file") and not node.thread.runs_on:
        # It has its slot or its lock, and goes on to connect.
        return None
    op = _DECLARED_OPS.get(declared.on, Op.FUTURE if node.thread.runs_on else node.op)
    resource = replace(node.resource, package=package, label="", awaited=declared.on, what=declared.what)
    return replace(wait, op=op, resource=resource, timeout=Timeout.POLLED if node.op is Op.SLEEP else wait.timeout)


def _on_contended_file(index: ThreadIndex, node: Node) -> Wait | None:
    """Recognise a library that sleeps between its tries for a lock on a file, as SQLite does."""
    lock = next((lock for lock in node.process.file_locks if lock.contended), None)
    if node.op is not Op.SLEEP or lock is None:
        return None
    methods = {call.method for call in node.frames[0].calls}
    in_database = bool(methods & USES_DATABASE) or any(
        "sqlite" in frame.file + frame.function for frame in node.thread.native
    )
    is_locking = node.library and any(map(is_named_like_lock, node.library.frames))
    if not (in_database and "sleep" not in methods) and not is_locking:
        return None
    # It gives up at some time. The job may be prepared for that, and a holder that is out of sight may be at work.
    is_endless = index.process(node.process, lock.holder_pid) and not node.catches - {"KeyboardInterrupt"}
    timeout = Timeout.POLLED if is_endless else Timeout.TIMED
    return Wait(Op.FILE_LOCK, Resource(ResourceType.LOCK_FILE, shared=True), timeout, Basis.SOURCE)


def _is_librarys_object(index: ThreadIndex, node: Node) -> bool:
    """Return whether a package waits on a queue, a lock or the like of its own. torch's are known one by one."""
    is_on_object = has(node.op, Trait.OWNERLESS) or node.op is Op.LOCK
    if not is_on_object or node.op is Op.EVENT_LOOP or node.resource.type in _BETWEEN_PROCESSES:
        return False
    depth = len(waiting_frames(node.frames))
    caller = node.frames[depth] if depth < len(node.frames) else None
    if (
        not (caller and node.library and node.library.frames and is_third_party(caller))
        or package_of(caller) == "torch"
    ):
        return False
    # A progress bar only goes through the user's iterator, which may be what waits.
    called = {function_of(node.frames[depth - 1]), *TAKES_LOCK} if depth else None
    if not node.thread.runs_on and called and called.isdisjoint(call.method for call in caller.calls):
        return False
    value = node.resource.value
    keys = {str(node.resource.id), str(value and ResourceId.of_object(value.address))}
    return keys.isdisjoint(index.once(("made by the user", process_id(node.process)), lambda: _made(index, node)))


def _made(index: ThreadIndex, node: Node) -> set[str]:
    return {made.resource for process in (node.process, *index.ancestors(node.process)) for made in process.creations}


def _is_slot(node: Node) -> bool:
    """Return whether a library's wait is for something that its callers take and give back."""
    if node.op not in (Op.GET, Op.SIGNAL, Op.SEMAPHORE) or not node.library:
        return False
    if node.op is Op.SEMAPHORE or any(map(is_named_like_pool, node.library.frames[:_POOL_DEPTH])):
        return True
    # Otherwise nobody would fill a bounded queue and then wait for it.
    own = (use for use in node.process.usages if (use.thread_ident, use.action) == (node.thread.ident, "put"))
    return bool(number(node.resource.value, "maxsize")) and any(use.resource == str(node.resource.id) for use in own)
