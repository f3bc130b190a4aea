"""Whether a library's helper thread has been given any of the user's code to call, as a progress display can be."""

from __future__ import annotations

from collections.abc import Iterator

from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.heap import MAX_ITEMS
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.source.cache import Sources

_MAX_OBJECTS = 3000


def may_call_user_code(objects: HeapDescriber, sources: Sources, owner: int, package: str) -> bool:
    """Search the package's own objects, from the thread's, for a function or a class of the user's."""
    seen, pending = set(), [owner]
    try:
        while pending:
            if (address := pending.pop()) in seen:
                continue
            seen.add(address)
            if len(seen) > _MAX_OBJECTS or any(map(sources.is_user_file, _files_of(objects, address))):
                return True
            pending += _parts(objects, address, package)
    except Unreadable:
        return True
    return False


def _files_of(objects: HeapDescriber, address: int) -> Iterator[str]:
    """Yield the file of a function, or that of one method of an object's own class."""
    heap = objects.heap
    yield from (callee.function.code.file for callee in objects.evaluator.functions(address))
    own_class = heap.classes(heap.class_of(address))[0]
    for method in own_class.attributes.values() if own_class.in_python else ():
        if heap.type_name(method) == "function" and not (file := objects.code.function(method).code.file).startswith(
            "<"
        ):
            yield file
            return


def _parts(objects: HeapDescriber, address: int, package: str) -> list[int]:
    heap, kind = objects.heap, objects.heap.type_name(address)
    if kind in ("list", "tuple", "dict"):
        return heap.contents(address, kind, MAX_ITEMS)
    if kind == "method":
        return [heap.member(address, "__self__")]
    is_own = any(name.partition(".")[0] == package for name in heap.lineage(address))
    return list(heap.attributes(address).values()) if is_own else []
