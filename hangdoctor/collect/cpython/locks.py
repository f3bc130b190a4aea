"""The C members of Python's locks, and which lock a sleeping thread waits for."""

from __future__ import annotations

from contextlib import suppress

from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.libraries.frames import original_name

_HAVE_HANDLES = ("_thread.lock", "_thread.RLock", "_multiprocessing.SemLock")


def lock_member(heap: Heap, lock: int, member: str) -> int:
    """Return a lock's `@owner`, or its `@handle`: the address that a thread which waits for it sleeps on."""
    kind = original_name(heap.type_name(lock))
    if member == "@owner" and kind == "_thread.RLock":
        return heap.memory.word(lock + heap.layout.lock_owner)
    if member != "@handle" or kind not in _HAVE_HANDLES:
        raise Unreadable
    handle = lock + heap.layout.lock_handle
    return handle if _has_mutex(heap, lock) else heap.memory.word(handle)


def awaited_handle(heap: Heap, futex: int) -> int:
    """Return the handle that a futex stands for.

    A thread that waits for a PyMutex sleeps on a semaphore of its own, beside which it has noted the mutex.
    """
    if heap.layout.mutex_locks:
        with suppress(Unreadable):
            mutex = heap.memory.word(futex + heap.layout.parked_on)
            if _has_mutex(heap, mutex - heap.layout.lock_handle):
                return mutex
    return futex


def _has_mutex(heap: Heap, lock: int) -> bool:
    size = heap.layout.mutex_locks.get(heap.type_name(lock))
    return size is not None and size == heap.basic_size(lock)
