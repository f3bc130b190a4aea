"""Finds the part of an object that pickle would refuse, by reading it from outside. None of the job's code is run."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hangdoctor.collect.cpython.code import Function
from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.heap import BUILTIN_FUNCTIONS, MAX_ITEMS
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.libraries.frames import original_name
from hangdoctor.libraries.registry import NEVER_PICKLED, PICKLED_BY_ATTRIBUTE, PICKLED_WHOLE
from hangdoctor.model.history import SpawnObstacle
from hangdoctor.redact import printable
from hangdoctor.source.cache import Sources

_MAX_OBJECTS, _ITEMS_PER_CLASS, _MAX_OBSTACLES, _MAX_METHODS = 5000, 32, 3, 500
_PICKLING_METHODS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs_ex__", "__getnewargs__")
# multiprocessing hands these to a child that it spawns, if they were made for that start method.
_OF_ONE_CONTEXT = ("multiprocessing.synchronize.", "multiprocessing.queues.", "multiprocessing.sharedctypes.")
_CONTAINERS = ("list", "tuple", "dict")

_Parts = list[tuple[str, int]]


class _Found(NamedTuple):
    name: str
    address: int
    # The library's object that it lies in. The user can replace that, and not its insides.
    within: SpawnObstacle | None = None


class PickleCheck:
    """`in_context`: the job's locks and queues would be made for spawn too, which a DataLoader does not see to."""

    def __init__(self, objects: HeapDescriber, sources: Sources, in_context: bool) -> None:
        self._objects, self._heap, self._sources, self._in_context = objects, objects.heap, sources, in_context
        self.is_complete = True

    def obstacles(self, roots: Mapping[str, int]) -> list[SpawnObstacle]:
        """Return the first parts of some named objects that cannot be pickled, the shallowest first."""
        found = {obstacle.name: obstacle for obstacle in self._search(roots)}
        return sorted(found.values(), key=lambda obstacle: obstacle.name.count("."))[:_MAX_OBSTACLES]

    def _search(self, roots: Mapping[str, int]) -> Iterator[SpawnObstacle]:
        pending, seen = deque(_Found(*root) for root in roots.items()), set(roots.values())
        while pending:
            name, address, within = pending.popleft()
            try:
                parts, is_users = self._parts(address), self._is_users(address)
                if isinstance(parts, str):
                    yield within if within and not is_users else SpawnObstacle("pickle", printable(name), parts)
                    continue
                if is_users:
                    within = None
                elif not within and name not in roots and self._heap.classes(self._heap.class_of(address))[0].in_python:
                    within = SpawnObstacle("pickle", printable(name), self._of_type(address))
            except Unreadable:
                self.is_complete = False
                continue
            fresh = [_Found(name + step, part, within) for step, part in parts if part not in seen]
            seen.update(found.address for found in fresh)
            if len(seen) > _MAX_OBJECTS:
                self.is_complete = False
            else:
                pending += fresh

    def _parts(self, address: int) -> _Parts | str:
        """Return what pickle would go on to, or the words for an object that it refuses."""
        heap = self._heap
        kind, lineage = heap.type_name(address), list(map(original_name, heap.lineage(address)))
        if kind == "function":
            name = self._objects.code.function(address).qualified_name
            return "a lambda" if name.endswith("<lambda>") else "a local function" if "<locals>" in name else []
        if kind == "method":
            return [("", heap.member(address, "__self__"))]
        if kind == "functools.partial":
            return [(f".{name}", heap.member(address, name)) for name in ("func", "args", "keywords")]
        if kind in BUILTIN_FUNCTIONS:
            owner = heap.unwrapped(address)
            return [("", owner)] if owner and heap.type_name(owner) != "module" else []
        if heap.is_a(address, "type"):
            return "a local class" if self._is_local(address) else []
        if any(map(PICKLED_WHOLE.match, lineage)) or heap.class_of(address) in self._registered:
            self.is_complete &= "numpy.ndarray" not in lineage or not self._holds_objects(address)
            return []
        if kind == "types.SimpleNamespace":
            return self._attributes(address)
        if "collections.deque" in lineage or any(heap.is_a(address, container) for container in _CONTAINERS):
            return self._of_container(address, kind)
        if any(name.startswith(_OF_ONE_CONTEXT) for name in lineage):
            return [] if self._in_context else f"a {lineage[0].rpartition('.')[2]} made for fork"
        if self._is_local(heap.class_of(address)):
            return "of a class that is defined in a function"
        parts = None if any(map(NEVER_PICKLED.match, lineage)) else self._of_instance(address)
        return self._of_type(address) if parts is None else parts

    def _of_type(self, address: int) -> str:
        return f"of type {printable(self._heap.lineage(address)[0])}"

    def _of_instance(self, address: int) -> _Parts | None:
        heap = self._heap
        for base in heap.bases(heap.class_of(address))[:-1]:
            if "__reduce_cython__" in self._c_methods(base):
                return [] if self._has_cython_pickler(base) else None
            members = self._members(base)
            if methods := [members[name] for name in _PICKLING_METHODS if name in members]:
                if any(map(self._only_raises, methods)):
                    return None
                if PICKLED_BY_ATTRIBUTE.match(heap.classes(base)[0].name):
                    break
                # What they leave out or turn into plain data cannot be followed.
                self.is_complete = False
                return []
        # An instance of a class that is written in C has state that pickle cannot see.
        if any(
            not known.in_python for known in heap.classes(heap.class_of(address))[:-1] if "Generic" not in known.name
        ):
            return None
        return self._attributes(address)

    def _attributes(self, address: int) -> _Parts:
        return [(f".{name}", part) for name, part in self._heap.attributes(address).items()]

    def _of_container(self, address: int, kind: str) -> _Parts:
        """Return a few items of each class. A dataset's long lists are of one sort throughout."""
        heap = self._heap
        is_deque, is_dict = "deque" in kind, heap.is_a(address, "dict")
        items = heap.contents(address, "collections.deque", MAX_ITEMS) if is_deque else heap.items(address)
        seen: Counter[int] = Counter()
        parts = self._attributes(address) if heap.classes(heap.class_of(address))[0].in_python else []
        for position, item in enumerate(items):
            seen[heap.class_of(item)] += 1
            if seen[heap.class_of(item)] <= _ITEMS_PER_CLASS:
                parts.append(("[...]" if is_dict else f"[{position}]", item))
            elif not PICKLED_WHOLE.match(heap.type_name(item)):
                self.is_complete = False
        factory = heap.member(address, "default_factory") if "defaultdict" in kind else 0
        return [*parts, (".default_factory", factory)] if factory else parts

    def _holds_objects(self, array: int) -> bool:
        memory, layout = self._heap.memory, self._heap.layout
        return memory.read(memory.word(array + layout.array_dtype) + layout.dtype_kind, 1) in b"OV"

    @cached_property
    def _registered(self) -> set[int]:
        """The classes that `copyreg` has been told how to pickle."""
        with suppress(Unreadable):
            table = self._objects.module_variable("copyreg", "dispatch_table")
            return set(self._heap.contents(table, "dict", MAX_ITEMS)[::2])
        return set()

    def _is_local(self, type_address: int) -> bool:
        return any("<locals>" in method.qualified_name for method in self._own_methods(type_address))

    def _is_users(self, address: int) -> bool:
        """Return whether a function, or an object's class, is in the user's code."""
        is_function = self._heap.type_name(address) == "function"
        functions = (
            [self._objects.code.function(address)] if is_function else self._own_methods(self._heap.class_of(address))
        )
        return any(self._sources.is_user_file(function.code.file) for function in functions)

    def _own_methods(self, type_address: int) -> list[Function]:
        """Return the methods that were written in a class, and not generated for it or wrapped."""
        heap = self._heap
        own = heap.classes(type_address)[0]
        functions = (self._objects.code.function(m) for m in own.attributes.values() if heap.type_name(m) == "function")
        prefix = f"{own.name.rpartition('.')[2]}."
        return [f for f in functions if prefix in f.qualified_name and not f.code.file.startswith("<")]

    def _members(self, type_address: int) -> dict[str, int]:
        table = self._heap.memory.word(type_address + self._heap.layout.type_dict)
        # Since 3.12 the interpreter keeps the dictionaries of its own types elsewhere.
        return self._heap.namespace(table) if table else dict.fromkeys(self._c_methods(type_address), 0)

    def _c_methods(self, type_address: int) -> list[str]:
        memory, layout = self._heap.memory, self._heap.layout
        table = memory.word(type_address + layout.type_methods)
        names: list[str] = []
        while table and len(names) < _MAX_METHODS and (name := memory.word(table + len(names) * layout.method_bytes)):
            names.append(memory.c_string(name))
        return names

    def _only_raises(self, method: int) -> bool:
        with suppress(Unreadable):
            names = self._objects.code.names(self._objects.code.function(method).code)
            return any(name.endswith("Error") for name in names[: 2 if names[:1] == ("pickle",) else 1])
        return False

    def _has_cython_pickler(self, type_address: int) -> bool:
        """Cython gives every class a `__reduce__`, and a function for the way back only to those where it works."""
        module, _, name = self._heap.classes(type_address)[0].name.rpartition(".")
        with suppress(Unreadable):
            return bool(self._objects.module_variable(module, f"__pyx_unpickle_{name}"))
        return False
