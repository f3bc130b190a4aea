"""What an expression such as `self.locks[i]` is, read as it is stored. No property or `__getattr__` is run.

The supervisor sends an expression as nested tuples: `("name", NAME)`, `("constant", KEY)`, `("attribute", OF, NAME)`
and `("item", OF, KEY)`. It also sends which fields to read from each known class.
"""

from __future__ import annotations

import _thread
import sys

from .safe_access import class_module, class_name, container_kind, first, is_a, namespaces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MEMBER = type(vars(slice)["start"])
_GETSET = type(vars(type)["__dict__"])
_METHODS = (type(sys.intern), type((lambda: None).__get__(0)))
_MAX_ITEMS, _MAX_ENTRIES, _MAX_TEXT = 1024, 50_000, 300


class Scope:
    """One frame's names."""

    def __init__(self, variables: dict[str, object], names: tuple[str, ...], module: dict[str, object]) -> None:
        self._variables, self._names, self._module = variables, names, module

    def look_up(self, name: str) -> object:
        # A variable that could not be read still hides the global of its name.
        return dict.__getitem__(self._variables if name in self._names else self._module, name)


def describe(expression: Any, scope: Scope, fields: dict[str, dict[str, str]], literal: bool) -> object:
    """Return the fields of the supervisor's Value, or None."""
    try:
        thing = _unwrapped(_evaluate(expression, scope))
        if literal and is_a(thing, int):
            return {
                "address": id(thing),
                "type": "bool" if type(thing) is bool else "int",
                "number": int.__index__(thing) + 0,
            }
        if literal and is_a(thing, str):
            return {"address": id(thing), "type": "str", "text": _text(thing)}
        lineage = [_full_name(base) for base in vars(type)["__mro__"].__get__(type(thing))]
    except Exception:
        return None
    known = next((name for name in lineage if name in fields), lineage[0])
    found = {}
    for name, path in fields.get(known, {}).items():
        try:
            found[name] = _follow(thing, path.split("."))
        except Exception:
            continue
    return {"address": id(thing), "type": known, "fields": found}


def stored(thing: object, name: str) -> object:
    """Return an attribute as it is stored, or None."""
    try:
        return _attribute(thing, name)
    except Exception:
        return None


def _full_name(kind: type) -> str:
    module, name = (vars(type)[part].__get__(kind) for part in ("__module__", "__name__"))
    if type(module) is not str or module == "builtins":
        return str(name)
    # Hugging Face's `multiprocess` is a copy of multiprocessing.
    return f"{module}.{name}".replace("multiprocess.", "multiprocessing.")


def _text(thing: Any) -> str:
    return str.__getitem__(thing, slice(_MAX_TEXT))


def _unwrapped(thing: Any) -> Any:
    return thing.__self__ if any(type(thing) is kind for kind in _METHODS) else thing


def _evaluate(expression: Any, scope: Scope) -> Any:
    kind, *parts = expression
    if kind == "name":
        return _unwrapped(scope.look_up(parts[0]))
    if kind == "constant":
        return parts[0]
    owner = _evaluate(parts[0], scope)
    return _attribute(owner, parts[1]) if kind == "attribute" else _item(owner, _evaluate(parts[1], scope))


def _item(container: Any, key: Any) -> Any:
    kind = container_kind(container)
    if type(key) is int and (kind is list or kind is tuple):
        return kind.__getitem__(container, key)
    if kind is dict and (type(key) is int or type(key) is str):
        # A look-up could call a colliding key's __eq__.
        for other, value in first(dict.items(container), _MAX_ENTRIES):
            if type(other) is type(key) and other == key:
                return value
    raise LookupError


def _attribute(thing: Any, name: str) -> Any:
    if is_a(thing, type):
        spaces = [vars(type)["__dict__"].__get__(base) for base in vars(type)["__mro__"].__get__(thing)]
        return next(space[name] for space in spaces if name in space)
    spaces = namespaces(thing)
    for space in spaces:
        descriptor = space.get("__dict__")
        if type(descriptor) is _GETSET or type(descriptor) is _MEMBER:
            if dict.__contains__(own := descriptor.__get__(thing), name):
                return dict.__getitem__(own, name)
            break
    found = next(space[name] for space in spaces if name in space)
    return found.__get__(thing) if type(found) is _MEMBER else found


def _member(thing: Any, name: str) -> int:
    if name == "@handle" and class_name(thing) == "SemLock" and class_module(thing).startswith("_multiprocess"):
        return int(_attribute(thing, "handle"))
    if name == "@owner" and is_a(thing, _thread.RLock):
        return int(_thread.RLock.__repr__(thing).partition("owner=")[2].partition(" ")[0])
    if name == "@size" and class_name(thing) == "SimpleQueue" and class_module(thing) == "_queue":
        return int(thing.qsize())
    raise LookupError


def _follow(thing: Any, steps: list[str]) -> object:
    for position, step in enumerate(steps):
        if step.startswith("@"):
            return _member(thing, step)
        thing = _attribute(thing, step.rstrip("[]#"))
        if step.endswith("#"):
            return container_kind(thing).__len__(thing)
        if step.endswith("[]"):
            kind = container_kind(thing)
            items = first(dict.values(thing) if kind is dict else kind.__iter__(thing), _MAX_ITEMS)
            found = [_follow(item, steps[position + 1 :]) for item in items]
            return [number for number in found if type(number) is int]
    if thing is None:
        raise LookupError
    if is_a(thing, str):
        return _text(thing)
    return int.__index__(thing) + 0 if is_a(thing, int) else id(thing)
