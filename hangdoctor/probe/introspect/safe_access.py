"""Looking at the job's objects without running any of their code, and without walking a large container.

So no `isinstance`, `getattr`, `len` or iteration on the objects themselves: each of those can be overridden.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MEMBER = type(vars(slice)["start"])
_GETSET = type(vars(type)["__dict__"])
_ATTRIBUTES = 128
CONTAINERS = (list, tuple, dict, set, frozenset)
SCALARS = (str, bytes, int, float, complex, type(None))


def is_exactly(thing: object, kind: object) -> bool:
    """Return whether a thing is of a library's class itself, so that its attributes are safe to use."""
    return type(thing) is kind


def is_a(thing: object, kinds: type | tuple[type, ...]) -> bool:
    """Return whether a thing's real class derives from any of the kinds, whose metaclasses are not the job's."""
    return issubclass(type(thing), kinds)


def known_class(module: str, name: str) -> Any:
    """Return a library's class for `is_a`, or what matches nothing if the job has not imported it."""
    return getattr(sys.modules.get(module), name, ())


def namespaces(thing: object) -> list[Any]:
    """Return the dictionaries of a thing's class and its bases."""
    return [vars(type)["__dict__"].__get__(base) for base in vars(type)["__mro__"].__get__(type(thing))]


def class_name(thing: object) -> str:
    """Return the name of a thing's class."""
    return str(vars(type)["__name__"].__get__(type(thing)))


def class_module(thing: object) -> str:
    """Return the name of the module that defines a thing's class."""
    module = vars(type)["__module__"].__get__(type(thing))
    return module if type(module) is str else ""


def attributes(thing: object) -> list[tuple[str, Any]]:
    """Return the first of what a thing keeps in its dictionary and slots. Modules and classes count as empty."""
    if is_a(thing, (type, type(sys))):
        return []
    found: list[tuple[Any, Any]] = []
    for namespace in namespaces(thing):
        descriptor = namespace.get("__dict__")
        if type(descriptor) in (_GETSET, _MEMBER):
            found += first(dict.items(descriptor.__get__(thing)), _ATTRIBUTES)
        for name, slot in list(namespace.items()) if "__slots__" in namespace else ():
            if type(slot) is _MEMBER:
                try:
                    found.append((name, slot.__get__(thing)))
                except AttributeError:
                    continue
    return [(name, value) for name, value in found if type(name) is str]


def first(items: Any, count: int) -> list[Any]:
    """Return the first items of a built-in iterable."""
    try:
        return [item for _, item in zip(range(count), items)]
    except RuntimeError:
        # Another thread changed its size.
        return []


def container_kind(thing: object) -> Any:
    """Return the built-in container that a thing is or derives from, or None."""
    kinds = (*CONTAINERS, known_class("collections", "deque"))
    return next((kind for kind in kinds if is_a(thing, kind)), None)


def entries(thing: object, count: int) -> Iterator[tuple[str, Any]]:
    """Yield a container's first values, each with a subscript to show. Keys that may be data are not shown."""
    kind = container_kind(thing)
    if kind is dict:
        small = dict.__len__(thing) <= _ATTRIBUTES  # type: ignore[arg-type]
        for key, value in first(dict.items(thing), _ATTRIBUTES if small else count):  # type: ignore[arg-type]
            yield (f"[{key!r}]" if small and type(key) is str and key.isidentifier() else "[...]"), value
    elif kind:
        for index, value in enumerate(first(kind.__iter__(thing), count)):
            yield f"[{index}]", value
