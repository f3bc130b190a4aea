"""A bounded walk through an object that could not be sent, which runs none of the job's code."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_OBJECTS, _ELEMENTS = 20_000, 200
_FUNCTION, _MODULE = type(lambda: None), type(sys)
# Members that are written in C and are pickled with their owner.
_SLOTS = {"defaultdict": ("default_factory",), "partial": ("func", "args", "keywords"), "method": ("__self__",)}
_INHERITED = ("_config", "_authkey", "_popen")


def attributes(thing: object) -> dict[str, Any]:
    """Return an instance's own attributes, past any `__getattribute__` of its class."""
    kind = type(thing)
    if issubclass(kind, (type, _MODULE, _FUNCTION)):
        return {}
    for base in kind.__mro__:
        slot = vars(base).get("__dict__")
        if type(slot).__name__ in ("getset_descriptor", "member_descriptor"):
            found = slot.__get__(thing)  # type: ignore[union-attr]
            return found if type(found) is dict else {}
    return {}


def _elements(thing: Any) -> Iterator[tuple[str, object]]:
    kind = type(thing)
    if issubclass(kind, dict):
        for _, (key, value) in zip(range(_ELEMENTS), dict.items(thing)):
            # Any other key may be a piece of data.
            yield f"[{key!r}]" if type(key) is str and key.isidentifier() and len(key) < 40 else "[...]", value
    for base in (list, tuple, getattr(sys.modules.get("_collections"), "deque", list)):
        if issubclass(kind, base):
            yield from ((f"[{index}]", value) for index, value in zip(range(_ELEMENTS), base.__iter__(thing)))
            break


def _members(thing: object) -> Iterator[tuple[str, object]]:
    kind = type(thing)
    yield from _elements(thing)
    if kind.__module__ in ("builtins", "collections", "functools"):
        yield from ((f".{name}", getattr(thing, name)) for name in _SLOTS.get(kind.__name__, ()))
    for name, value in list(attributes(thing).items())[:_ELEMENTS]:
        if type(name) is str and name not in _INHERITED:
            yield f".{name}", value


def _walk(root: object) -> Iterator[tuple[str, object]]:
    """Yield each object with the way to it, nearest first, and last what a `__getstate__` may have left out."""
    certain: list[tuple[str, object]] = [("", root)]
    doubtful: list[tuple[str, object]] = []
    seen = {id(root)}
    for queue in (certain, doubtful):
        for path, thing in queue:
            yield path, thing
            kind = type(thing)
            filtered = any(type(vars(base).get("__getstate__")) is _FUNCTION for base in kind.__mro__)
            # Above the first instance there are only the tuples and the Process that carry it.
            if attributes(thing) and not path.startswith("@") and not kind.__module__.startswith("multiprocess"):
                path = f"@{kind.__name__}"
            for step, member in _members(thing):
                if len(seen) < _OBJECTS and id(member) not in seen and type(member) not in (int, float, str, bytes):
                    seen.add(id(member))
                    (doubtful if filtered else queue).append((path + step, member))


def _is_named(thing: Any, message: str) -> bool:
    kind = type(thing)
    if kind is _FUNCTION or issubclass(kind, type):
        name = thing.__qualname__
        return f"'{name}'" in message or f"<function {name} at {id(thing):#x}>" in message or f".{name}'>" in message
    name = kind.__qualname__
    quoted = (f"'{name}'", f".{name}'", f"pickle {name} objects", f".{name} objects")
    return any(form in message for form in quoted) or message.startswith(f"{name} objects")


def find_named(root: object, message: str) -> tuple[str, object] | None:
    """Return the object that a pickling error names, and the way to it. One that starts with `[` is in a container."""
    for path, thing in _walk(root):
        if _is_named(thing, message):
            return path.lstrip("@")[-200:], thing
    return None


def _is_tensor(thing: object) -> bool:
    # A subclass may run code of its own on any call.
    return type(thing) is getattr(sys.modules.get("torch"), "Tensor", None)


def tensor_bytes(root: object) -> int:
    """Return the size of the tensors in an object."""
    tensors: list[Any] = [thing for _, thing in _walk(root) if _is_tensor(thing)]
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def shared_tensor_collection(thing: Any) -> int:
    """Return the length of a list, deque or dictionary whose first element holds a tensor in shared memory, else 0."""
    first = next(_elements(thing), None)
    if first is None or type(thing).__module__ not in ("builtins", "collections"):
        return 0
    near: list[Any] = [found for _, (_, found) in zip(range(20), _walk(first[1])) if _is_tensor(found)]
    return len(thing) if any(not tensor.is_cuda and tensor.is_shared() for tensor in near) else 0
