"""Everything that a thread or a signal handler can ever touch, found by a walk through the job's memory.

The walk starts at the code and variables of the thread's frames. From a function it goes to the globals that it names,
and from an object to each attribute that any code on the walk names. That gives too much rather than too little. It
gives up at whatever it cannot read or does not understand, and the code may then do anything.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from hangdoctor.collect.cpython.code import Code, LiveFrame
from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.heap import BUILTIN_FUNCTIONS, Class
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.libraries.frames import module_of_file, original_name
from hangdoctor.libraries.paths import is_probe_file
from hangdoctor.libraries.registry import ACTS_ON, CALLS, CLASSES, EFFECTS, PLAIN_DATA, SELF_CONTAINED, WEAK_CONTAINERS
from hangdoctor.libraries.spec import KnownClass
from hangdoctor.model.reach import Effect, Reach
from hangdoctor.source.cache import Sources
from hangdoctor.source.references import may_hold_temporaries, references
from hangdoctor.source.syntax import With, blocks_around

Key = TypeVar("Key")

_MAX_OBJECTS = 3000
_MAX_FUNCTIONS = 150
# Attributes that lead to things which no name on the walk stands for.
_REFLECTION = frozenset(
    {"__dict__", "__globals__", "__closure__", "__builtins__", "__getattribute__", "__setattr__", "__subclasses__"}
    | {"__mro__", "__bases__", "__code__", "f_back", "f_locals", "f_globals", "tb_frame", "gi_frame"}
    | {"__cause__", "__context__"}
)
# Python calls the other special methods by itself. These it calls only for a class that is reached as such.
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__", "__init_subclass__", "__class_getitem__"})
_METHOD_TYPES = ("function", "staticmethod", "classmethod", "property")
_CONTAINERS = frozenset({"list", "tuple", "dict", "set", "frozenset", "collections.deque", "collections.OrderedDict"})
# Types written in C that pass on to their members.
_WRAPPERS = {
    "method": ("__func__", "__self__"),
    "functools.partial": ("func", "args", "keywords"),
    "staticmethod": ("__func__",),
    "classmethod": ("__func__",),
    "property": ("fget", "fset", "fdel"),
    "collections.defaultdict": ("default_factory",),
    "_io.BufferedWriter": ("raw",),
    "_io.BufferedReader": ("raw",),
    "_io.BufferedRandom": ("raw",),
}
_EMPTY_BASES = frozenset(
    {"object", "types.SimpleNamespace", "range_iterator", "typing.Generic", "abc.ABC", "method_descriptor"}
    | {"_io._IOBase", "_io._RawIOBase", "_io._BufferedIOBase", "_io._TextIOBase"}
)


class Unknown(Exception):
    """The walk has met something that may do anything."""


def reaches(walks: Mapping[Key, Walk]) -> dict[Key, Reach]:
    """Finish the walks of one process, and return the reach of those that came to an end.

    Threads can hand each other objects, so each walk also follows the attributes that the others name.
    """
    going = dict(walks)
    names: set[str] = set()
    while True:
        for key, walk in list(going.items()):
            try:
                walk.run(names)
            except (Unknown, Unreadable):
                del going[key]
        found = {name for walk in going.values() for name in walk.names}
        if found <= names:
            return {key: walk.reach() for key, walk in going.items()}
        names |= found


class Walk:
    """The walk of one thread, from its frames and their lines, or of one handler, from its object."""

    def __init__(
        self,
        objects: HeapDescriber,
        sources: Sources,
        frames: Sequence[tuple[LiveFrame, int]] = (),
        handler: int = 0,
    ) -> None:
        self._objects, self._heap, self._sources = objects, objects.heap, sources
        self._frames = list(frames)
        self._pending = [handler]
        self._seen = {0}
        self._functions: set[tuple[Code, int]] = set()
        self.names: set[str] = set()
        # What to do once a name is met: objects to visit, and names that it implies.
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._implied: dict[str, list[str]] = defaultdict(list, {"__class__": list(_CONSTRUCTORS)})
        self._opaque: set[str] = set()
        # Each resource with the attributes that can change it, or None if any reference can.
        self._resources: dict[str, set[str] | None] = {}
        self._effects: set[Effect] = set()

    def run(self, names: Iterable[str]) -> None:
        """Go on until nothing is left, with some more attribute names. Raises Unknown or Unreadable."""
        if self._frames:
            # An exception that ends the thread goes to this hook.
            self._pending.append(self._python_hook("threading", "excepthook"))
        while self._frames:
            self._visit_frame(*self._frames.pop())
        self._name(names)
        while self._pending:
            if (address := self._pending.pop()) not in self._seen:
                self._seen.add(address)
                self._visit(address)
            if len(self._seen) + len(self._pending) > _MAX_OBJECTS:
                raise Unknown
        if self.names & (_REFLECTION | self._opaque):
            raise Unknown

    def reach(self) -> Reach:
        changed = (key for key, methods in self._resources.items() if methods is None or methods & self.names)
        return Reach(tuple(sorted(filter(None, changed))), tuple(sorted(self._effects)))

    def _name(self, names: Iterable[str]) -> None:
        for name in set(names) - self.names:
            self.names.add(name)
            self._pending += self._by_name.pop(name, ())
            self._name(self._implied.pop(name, ()))

    def _offer(self, attributes: Mapping[str, int]) -> None:
        """Visit each attribute when some code names it."""
        for name, address in attributes.items():
            (self._pending if name in self.names else self._by_name[name]).append(address)

    def _python_hook(self, module: str, name: str) -> int:
        hook = self._objects.module_variable(module, name)
        return 0 if self._heap.type_name(hook) in BUILTIN_FUNCTIONS else hook

    def _visit_frame(self, frame: LiveFrame, line: int) -> None:
        if is_probe_file(frame.code.file):
            return
        self._pending += frame.variables.values()
        # Up to 3.10 a frame does not know its function's class, but has the object that it is a method of.
        owner = frame.variables.get("self") if "." not in frame.code.name else None
        classes = self._heap.lineage(self._heap.content(owner)) if owner else []
        names = [frame.code.name, *(f"{name.rpartition('.')[2]}.{frame.code.name}" for name in classes)]
        if any(self._is_summarised(frame.code, name) for name in names):
            return
        body = self._visit_code(frame.code, frame.globals)
        # The iterator of an open `for` and the object of an open `with` may be held by nothing else.
        blocks = blocks_around(body, line)
        per_with, per_for = self._heap.layout.slots_per_with, self._heap.layout.slots_per_for
        slots = sum(
            per_with * len(b.items) if isinstance(b, With) else per_for * isinstance(b, ast.For) for b in blocks
        )
        self._pending += self._objects.code.value_stack(frame, slots)
        if may_hold_temporaries(body, line):
            # How much of the rest is in use is not known. A slot that is no object at all is not.
            stack = self._objects.code.value_stack(frame, frame.code.stack_size)
            self._pending += filter(self._heap.is_object, stack)

    def _visit(self, address: int) -> None:
        heap, kind = self._heap, self._heap.type_name(address)
        if kind == "function":
            self._visit_function(address)
        elif kind in BUILTIN_FUNCTIONS:
            self._visit_builtin(address)
        elif kind == "module":
            # Only a module that is passed around gets here. One that is named has its attributes looked up.
            self._offer(self._module_attributes(address))
        elif heap.is_a(address, "type"):
            self._visit_class(address)
        else:
            self._visit_instance(address)

    def _visit_function(self, address: int) -> None:
        function, attributes = self._objects.code.function(address), self._heap.attributes(address)
        if is_probe_file(function.code.file):
            if "__wrapped__" not in attributes:
                raise Unknown
            self._pending.append(attributes["__wrapped__"])
            return
        self._pending += function.variables.values()
        self._offer(attributes)
        if not self._is_summarised(function.code, function.qualified_name):
            self._visit_code(function.code, function.globals)

    def _is_summarised(self, code: Code, name: str) -> bool:
        """Return whether a library's description says all that a function does, and if so apply it."""
        if self._sources.is_user_file(code.file) or not self._apply_summary(f"{module_of_file(code.file)}:{name}"):
            return False
        self._name([name.rpartition(".")[2]])
        return True

    def _apply_summary(self, site: str) -> bool:
        if site in EFFECTS:
            self._effects.add(EFFECTS[site])
        elif site in ACTS_ON:
            module, variable, *methods = ACTS_ON[site]
            self._pending.append(self._objects.module_variable(module, variable))
            self._name(methods)
        elif site in CALLS:
            self._name(CALLS[site])
        else:
            return bool(SELF_CONTAINED.match(site))
        return True

    def _visit_code(self, code: Code, namespace: int) -> ast.AST:
        body = self._sources.function(self._objects.absolute(code.file), code.first_line)
        if body is None or len(self._functions) > _MAX_FUNCTIONS:
            raise Unknown
        if (code, namespace) in self._functions:
            return body
        self._functions.add((code, namespace))
        used, names = references(body), self._objects.code.names(code)
        # Python renames `__name` inside a class, so the running code has names that the text lacks.
        renamed = {name: own for name in names for own in used.identifiers if _is_renamed(name, own)}
        if used.imports or not used.identifiers.issuperset(set(names) - set(renamed)):
            raise Unknown
        if used.raises:
            self._effects.add("raise")
        if used.calls:
            self._effects.add("calls")
        self._name([*used.attributes, *renamed])
        for variable, *attributes in used.paths:
            if variable not in code.variables or variable in used.globals:
                for name in (variable, *(name for name, own in renamed.items() if own == variable)):
                    self._visit_global(name, attributes, namespace)
        return body

    def _visit_global(self, name: str, attributes: list[str], namespace: int) -> None:
        heap = self._heap
        found = heap.namespace(namespace).get(name) or self._objects.builtin(name)
        for attribute in attributes:
            if not found or heap.type_name(found) != "module":
                break
            # A module's `__getattr__` runs only for a name that the module lacks.
            found = heap.attributes(found).get(attribute) or self._module_attributes(found).get(attribute, 0)
        self._pending.append(found)

    def _module_attributes(self, module: int) -> Mapping[str, int]:
        attributes = self._heap.attributes(module)
        if "__getattr__" in attributes:
            # It makes up attributes on demand.
            self._pending.append(attributes["__getattr__"])
        return attributes

    def _visit_builtin(self, address: int) -> None:
        heap = self._heap
        owner, name = self._objects.bound_method(address)
        if owner and heap.type_name(owner) != "module":
            self._pending.append(owner)
            self._name([name])
        elif not owner or not self._apply_summary(f"{heap.string(heap.attribute(owner, '__name__'))}:{name}"):
            raise Unknown

    def _visit_class(self, address: int) -> None:
        # A metaclass can do anything when its class is called. These do nothing of note.
        if self._heap.lineage(address)[0] not in ("type", "abc.ABCMeta", "enum.EnumMeta", "enum.EnumType"):
            raise Unknown
        bases = self._heap.classes(address)
        if bases[0].name == "type":
            self._name(_CONSTRUCTORS)
        for base in bases:
            if base.name in CLASSES:
                self._expect(CLASSES[base.name])
            if self._is_class_summarised(base.name) or base.name in _EMPTY_BASES or PLAIN_DATA.match(base.name):
                continue
            if not base.in_python:
                raise Unknown
            self._offer_methods(base.attributes, as_class=True)

    def _visit_instance(self, address: int) -> None:
        heap = self._heap
        bases = heap.classes(heap.class_of(address))
        names = [original_name(base.name) for base in bases]
        if PLAIN_DATA.match(names[0]):
            return
        attributes = heap.attributes(address)
        self._offer(attributes)
        if not any(name in CLASSES for name in names):
            self._check_finalizers(address)
        for base, name in zip(bases, names, strict=True):
            if name in CLASSES:
                self._expect(CLASSES[name])
            if not base.in_python:
                self._visit_c_part(address, name)
            elif not (self._is_class_summarised(name) or name in _EMPTY_BASES or PLAIN_DATA.match(name)):
                self._offer_methods(base.attributes, as_class=False)
            else:
                # A library's method that is not read may call any of its own that the job has replaced.
                replacements = (attributes, *(other.attributes for other in bases if self._is_read(other)))
                self._pending += (own[name] for own in replacements for name in _hooks(base) if name in own)
        if known := next((CLASSES[name] for name in names if name in CLASSES), None):
            own = {*attributes, *(name for base in bases for name in base.attributes)}
            self._note_resource(address, known, own)

    def _visit_c_part(self, address: int, kind: str) -> None:
        heap, layout = self._heap, self._heap.layout
        if kind in _CONTAINERS:
            self._pending += heap.contents(address, kind, _MAX_OBJECTS)
        elif kind in _WRAPPERS:
            self._pending += (heap.member(address, member) for member in _WRAPPERS[kind])
        elif kind in layout.holders:
            self._pending += (heap.memory.word(address + offset) for offset in layout.holders[kind])
        elif kind in ("_io.FileIO", "_socket.socket"):
            (fd,) = heap.memory.unpack("i", address + layout.file_descriptor)
            self._resources[self._objects.descriptor(fd)] = None
        elif kind == "_queue.SimpleQueue":
            self._pending += heap.contents(address, kind, _MAX_OBJECTS)
        elif kind == "numpy.ndarray":
            # Kinds O and V can hold Python objects.
            if heap.memory.read(heap.memory.word(address + layout.array_dtype) + layout.dtype_kind, 1) in b"OV":
                raise Unknown
        elif not (kind in CLASSES or kind in _EMPTY_BASES or _is_builtin_error(kind) or PLAIN_DATA.match(kind)):
            raise Unknown

    def _check_finalizers(self, address: int) -> None:
        """Dropping the last reference to an object calls the callbacks of its weak references."""
        for callback in self._heap.weak_callbacks(address):
            found = self._objects.evaluator.functions(callback)
            sites = [f"{module_of_file(function.code.file)}:{function.qualified_name}" for function, _ in found]
            if not any(map(WEAK_CONTAINERS.match, sites)):
                raise Unknown

    def _is_read(self, base: Class) -> bool:
        return base.in_python and not self._is_class_summarised(base.name)

    def _is_class_summarised(self, name: str) -> bool:
        module, _, own = original_name(name).rpartition(".")
        return self._apply_summary(f"{module or 'builtins'}:{own}")

    def _offer_methods(self, attributes: Mapping[str, int], as_class: bool) -> None:
        self._offer(attributes)
        for name, address in attributes.items():
            is_implicit = name.startswith("__") and name.endswith("__") and (as_class or name not in _CONSTRUCTORS)
            if is_implicit and self._heap.type_name(address) in _METHOD_TYPES:
                self._pending.append(address)

    def _expect(self, known: KnownClass) -> None:
        """Apply what a library's description says that the methods of a class go on to use."""
        self._opaque.update(known.opaque.split())
        for method, implied in known.uses.items():
            if method == "*" or method in self.names:
                self._name(implied.split())
            else:
                self._implied[method] += implied.split()

    def _note_resource(self, address: int, known: KnownClass, attributes: set[str]) -> None:
        if not self._objects.resource_type(address):
            return
        if not (resource := self._objects.resource(address)):
            raise Unknown
        changing = None if known.read_only is None else attributes - set(known.read_only.split())
        self._resources[resource] = changing


def _hooks(base: Class) -> list[str]:
    """A thread's `run` is left to its description, since only `start` leads to it."""
    return [name for name in base.attributes if not name.startswith("__") and name != "run"]


def _is_builtin_error(kind: str) -> bool:
    return "." not in kind and kind.endswith(("Error", "Exception"))


def _is_renamed(name: str, written: str) -> bool:
    return name != written and written.startswith("__") and name.endswith(written)
