"""Finds the objects that an expression of the job's source stands for, without running any of it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from hangdoctor.collect.cpython.code import CodeReader, Function
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.source.cache import Sources
from hangdoctor.source.references import bindings
from hangdoctor.source.syntax import Body, statements_of

_MAX_OBJECTS = 32
_MAX_DEPTH = 12
# For one expression, and for one process in one sample.
_MAX_STEPS, _MAX_TOTAL_STEPS = 300, 100_000
# Built-in functions and methods that hand out the elements of what they are given.
_PASSES_ELEMENTS = ("list", "tuple", "sorted", "reversed", "iter", "values", "copy")


@dataclass(slots=True)
class Environment:
    """One call of a function: its syntax, and the objects that its names are known to refer to."""

    file: str
    body: Body | None
    # The address of its module's dictionary, or 0.
    globals: int = 0
    variables: Mapping[str, Sequence[int]] = field(default_factory=dict)


class Callee(NamedTuple):
    """A Python function, with the arguments that a bound method or a partial has fixed."""

    function: Function
    leading: tuple[int, ...] = ()


class Evaluator:
    """With `every`, an expression gives all that it may be in the course of the call. Otherwise what it is now."""

    def __init__(self, heap: Heap, code: CodeReader, sources: Sources) -> None:
        self._heap, self._code, self._sources = heap, code, sources
        self._steps = self._total_steps = 0
        # The variables whose assignments are being followed, as in `x = x.view()`.
        self._following: set[tuple[int, str]] = set()

    def objects(self, node: ast.expr, environment: Environment, every: bool = False, depth: int = 0) -> list[int]:
        """Return the addresses of an expression's objects; none if it cannot be followed."""
        found: list[int] = []
        self._steps, self._total_steps = self._steps + 1 if depth else 0, self._total_steps + 1
        # Only tracing, which has a body to follow, runs out. The objects that threads wait on are always looked up.
        in_budget = self._steps < _MAX_STEPS and (self._total_steps < _MAX_TOTAL_STEPS or environment.body is None)
        if depth <= _MAX_DEPTH and in_budget:
            with suppress(Unreadable):
                for address in islice(self._evaluate(node, environment, every, depth + 1), _MAX_OBJECTS):
                    found.append(self._heap.content(address))
        return list(dict.fromkeys(filter(None, found)))

    def callees(self, node: ast.expr, environment: Environment, every: bool = False, depth: int = 0) -> list[Callee]:
        """Return the Python functions that calling an expression runs."""
        if isinstance(node, ast.Attribute):
            owners = self.objects(node.value, environment, every, depth)
            return [callee for owner in owners for callee in self.methods(owner, node.attr)]
        return [c for address in self.objects(node, environment, every, depth) for c in self.functions(address, ())]

    def methods(self, owner: int, name: str) -> list[Callee]:
        """Return the Python function that `owner.name()` runs, if it is one."""
        heap = self._heap
        with suppress(Unreadable):
            found = heap.attribute(owner, name)
            if heap.type_name(found) == "staticmethod":
                return self.functions(heap.member(found, "__func__"), ())
            if heap.type_name(found) == "classmethod":
                return self.functions(heap.member(found, "__func__"), (owner,))
            is_bound = heap.type_name(found) == "function" and not heap.is_a(owner, "type")
            return self.functions(found, (owner,) if is_bound and name not in heap.attributes(owner) else ())
        return []

    def enter(
        self, callee: Callee, call: ast.Call | None, caller: Environment, every: bool = False, depth: int = 0
    ) -> Environment:
        """Return the environment in which a call runs."""
        function, code = callee.function, callee.function.code
        variables: dict[str, Sequence[int]] = {name: [value] for name, value in function.variables.items()}
        given = [[address] for address in callee.leading]
        given += [self.objects(argument, caller, every, depth) for argument in (call.args if call else ())]
        variables.update(zip(code.variables[: code.parameters], given, strict=False))
        for keyword in call.keywords if call else ():
            if keyword.arg:
                variables[keyword.arg] = self.objects(keyword.value, caller, every, depth)
        return Environment(code.file, self._sources.function(code.file, code.first_line), function.globals, variables)

    def functions(self, address: int, leading: tuple[int, ...] = (), depth: int = 0) -> list[Callee]:
        """Return the Python function that calling an object runs, if it is one."""
        heap = self._heap
        with suppress(Unreadable):
            kind = heap.type_name(address) if depth <= _MAX_DEPTH else ""
            if kind == "method":
                inner, leading = heap.member(address, "__func__"), (heap.member(address, "__self__"), *leading)
            elif kind == "functools.partial":
                inner, leading = heap.member(address, "func"), (*heap.items(heap.member(address, "args")), *leading)
            elif kind == "function":
                # A decorator's wrapper passes its arguments on as `*args`, which cannot be followed.
                if not (inner := heap.attributes(address).get("__wrapped__", 0)):
                    return [Callee(self._code.function(address), leading)]
            else:
                return []
            return self.functions(inner, leading, depth + 1)
        return []

    def _evaluate(self, node: ast.expr, environment: Environment, every: bool, depth: int) -> Iterator[int]:
        def objects(part: ast.expr) -> list[int]:
            return self.objects(part, environment, every, depth)

        match node:
            case ast.Name(id=name):
                yield from self._variable(name, environment, every, depth)
            case ast.Attribute(value=value, attr=name):
                for owner in objects(value):
                    yield from self._attribute(owner, name, environment, depth)
            case ast.Subscript(value=value, slice=index):
                for container in objects(value):
                    yield from self._items(container, index, environment, every, depth)
            case ast.Call(func=ast.Attribute(value=value, attr="get_lock")):
                yield from (self._heap.attribute(owner, "_lock") for owner in objects(value))
            case ast.Call(func=function):
                for callee in self.callees(function, environment, every, depth):
                    yield from self._results(callee, node, environment, every, depth)

    def _variable(self, name: str, environment: Environment, every: bool, depth: int) -> Iterator[int]:
        body, known = environment.body, environment.variables.get(name, ())
        assignments = bindings(body).get(name) if body else None
        is_global = isinstance(body, ast.Module) or (assignments is None and name not in environment.variables)
        if is_global and environment.globals:
            with suppress(Unreadable):
                known = [self._heap.item(environment.globals, name)]
        yield from known
        if not assignments or (key := (id(environment), name)) in self._following:
            return
        self._following.add(key)
        try:
            found: list[int] = []
            for source, each in assignments:
                # What a plain assignment gave is what the variable has now, if it has anything.
                if each and every:
                    found += self._elements(source, environment, depth)
                elif not each and not known:
                    found += self.objects(source, environment, every, depth)
        finally:
            self._following.discard(key)
        yield from found

    def _elements(self, node: ast.expr, environment: Environment, depth: int) -> Iterator[int]:
        match node:
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                yield from (address for part in parts for address in self.objects(part, environment, True, depth))
            case ast.Call(func=ast.Name(id=name), args=[inner]) if name in _PASSES_ELEMENTS:
                yield from self._elements(inner, environment, depth)
            case ast.Call(func=ast.Attribute(value=inner, attr=name), args=[]) if name in _PASSES_ELEMENTS:
                yield from self._elements(inner, environment, depth)
            case _:
                for container in self.objects(node, environment, True, depth):
                    yield from self._heap.items(container)

    def _attribute(self, owner: int, name: str, environment: Environment, depth: int) -> Iterator[int]:
        found = self._heap.attribute(owner, name)
        if found and self._heap.type_name(found) == "property":
            for getter in self.functions(self._heap.member(found, "fget"), (owner,)):
                yield from self._results(getter, None, environment, False, depth)
        else:
            yield found

    def _items(self, container: int, index: ast.expr, environment: Environment, every: bool, depth: int) -> list[int]:
        heap = self._heap
        if isinstance(index, ast.Constant) and isinstance(index.value, int | str):
            return [heap.item(container, index.value)]
        keys = self.objects(index, environment, False, depth)
        if every and not (isinstance(index, ast.Name | ast.Attribute) and keys and _is_fixed(index, environment)):
            return list(heap.items(container))
        return [heap.item(container, heap.integer(key) if heap.is_a(key, "int") else heap.string(key)) for key in keys]

    def _results(
        self, callee: Callee, call: ast.Call | None, caller: Environment, every: bool, depth: int
    ) -> Iterator[int]:
        """Yield what the `return` statements of one of the user's functions name."""
        if self._sources.is_user_file(callee.function.code.file):
            inside = self.enter(callee, call, caller, every, depth)
            for statement in statements_of(inside.body) if inside.body else ():
                if isinstance(statement, ast.Return) and statement.value:
                    yield from self.objects(statement.value, inside, every, depth)


def _is_fixed(index: ast.expr, environment: Environment) -> bool:
    """Return whether the function never assigns to an index, as to a parameter or an attribute."""
    return not (isinstance(index, ast.Name) and environment.body and bindings(environment.body).get(index.id))
