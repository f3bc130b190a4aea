"""A bounded walk through an object that could not be sent, which runs none of the job's code."""

from __future__ import annotations

from .safe_access import (
    SCALARS,
    attributes,
    class_module,
    class_name,
    container_kind,
    entries,
    first,
    is_a,
    is_exactly,
    known_class,
    namespaces,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_OBJECTS, _ELEMENTS = 10_000, 100
FUNCTION = type(lambda: None)
# Members that are written in C and are pickled with their owner.
_SLOTS = {"defaultdict": ("default_factory",), "partial": ("func", "args", "keywords"), "method": ("__self__",)}
# What a Process has from its parent, and not from the user.
_INHERITED = ("_config", "_popen")
_WRAPPER_MODULES = ("multiprocess", "concurrent", "builtins")


def _members(thing: object) -> Iterator[tuple[str, object]]:
    yield from entries(thing, _ELEMENTS)
    if class_module(thing) in ("builtins", "collections", "functools"):
        yield from ((f".{name}", getattr(thing, name)) for name in _SLOTS.get(class_name(thing), ()))
    if not is_exactly(thing, FUNCTION):
        yield from ((f".{name}", value) for name, value in attributes(thing) if name not in _INHERITED)


def _walk(root: object) -> Iterator[tuple[str, object]]:
    """Yield each object with its path, nearest first. What a `__getstate__` may have left out comes last."""
    certain: list[tuple[str, object]] = [("", root)]
    doubtful: list[tuple[str, object]] = []
    seen = {id(root)}
    for queue in (certain, doubtful):
        for path, thing in queue:
            yield path, thing
            filtered = any(is_exactly(namespace.get("__getstate__"), FUNCTION) for namespace in namespaces(thing))
            # A path starts, marked by `@`, at the first object that is not just a tuple or a Process around the data.
            wrapper = container_kind(thing) or class_module(thing).startswith(_WRAPPER_MODULES)
            if not wrapper and not path.startswith("@"):
                path = f"@{class_name(thing)}"
            for step, member in _members(thing):
                if len(seen) < _OBJECTS and id(member) not in seen and not is_a(member, SCALARS):
                    seen.add(id(member))
                    (doubtful if filtered else queue).append((path + step, member))


def _is_named(thing: Any, message: str) -> bool:
    if is_exactly(thing, FUNCTION):
        name = thing.__qualname__
        return f"'{name}'" in message or f"<function {name} at {id(thing):#x}>" in message
    # An instance of a local class is named by its class.
    name = vars(type)["__qualname__"].__get__(thing if is_a(thing, type) else type(thing))
    return any(form in message for form in (f"'{name}'", f".{name}'", f" {name} objects", f".{name} objects"))


def find_named(root: object, message: str) -> tuple[str, object] | None:
    """Return the path to the object that a pickling error names, such as `Dataset.transform`, and the object."""
    for path, thing in _walk(root):
        if _is_named(thing, f" {message}"):
            return path.lstrip("@")[-200:], thing
    return None


def _tensors(things: Any) -> list[Any]:
    # A subclass may run code of its own on any call.
    return [thing for _, thing in things if is_exactly(thing, known_class("torch", "Tensor"))]


def tensor_bytes(root: object) -> int:
    """Return the size of the tensors in an object."""
    return sum(tensor.numel() * tensor.element_size() for tensor in _tensors(_walk(root)))


def shared_tensor_collection(thing: object) -> int:
    """Return the length of a container whose first element holds a tensor in shared memory, else 0."""
    for _, element in first(entries(thing, 1), 1):
        if any(not tensor.is_cuda and tensor.is_shared() for tensor in _tensors(first(_walk(element), 20))):
            return int(container_kind(thing).__len__(thing))
    return 0
