"""Follows one object through assignments, arguments and return values, to tell which expressions may be it.

Local variables are told apart by their function. Globals, attributes and functions are known by name alone.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from hangdoctor.collect.dataloader.syntax import Function, last_name


class Holder(NamedTuple):
    """Something that may hold the object. A `result` is that of calling a function or a class."""

    kind: Literal["variable", "attribute", "result"]
    name: str
    # The function whose local variable it is.
    scope: ast.AST | None = None


class Aliases:
    """How values flow in some files."""

    def __init__(self, trees: Sequence[ast.Module]) -> None:
        self._holders: dict[ast.AST, Holder] = {}
        self._functions: dict[str, list[tuple[Function, bool]]] = defaultdict(list)
        self._flows: dict[Holder, set[Holder]] = defaultdict(set)
        nodes = [found for tree in trees for found in _with_scopes(tree)]
        local_names = {node: _local_names(node) for node, _ in nodes if isinstance(node, Function)}
        for node, scopes in nodes:
            if isinstance(node, ast.Name):
                scope = next((scope for scope in reversed(scopes) if node.id in local_names[scope]), None)
                self._holders[node] = Holder("variable", node.id, scope)
            elif isinstance(node, ast.Attribute):
                self._holders[node] = Holder("attribute", node.attr)
            elif isinstance(node, ast.Call) and last_name(node.func):
                self._holders[node] = Holder("result", last_name(node.func))
            self._note_definitions(node)
        for node, scopes in nodes:
            for value, target in self._flows_at(node, scopes):
                if source := self.holder(value):
                    self._flows[source].add(target)

    def holder(self, expression: ast.AST) -> Holder | None:
        """Return what an expression names; None for one that is not followed, such as a subscript."""
        return self._holders.get(expression)

    def reached_from(self, starts: Iterable[Holder]) -> set[Holder]:
        """Return the holders that can get their value from any of some others, and those."""
        reached = set(starts)
        pending = list(reached)
        while pending:
            added = self._flows[pending.pop()] - reached
            reached |= added
            pending += added
        return reached

    def _note_definitions(self, parent: ast.AST) -> None:
        """Note the functions directly in a node by the name that calls them, and whether `self` is passed for them."""
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, Function):
                continue
            is_static = any(last_name(decorator) == "staticmethod" for decorator in node.decorator_list)
            self._functions[node.name].append((node, isinstance(parent, ast.ClassDef) and not is_static))
            if isinstance(parent, ast.ClassDef) and node.name == "__init__":
                self._functions[parent.name].append((node, True))

    def _flows_at(self, node: ast.AST, scopes: tuple[Function, ...]) -> Iterator[tuple[ast.AST, Holder]]:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                yield from self._assigned(target, node.value)
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value:
            yield from self._assigned(node.target, node.value)
        elif isinstance(node, ast.Return) and node.value and scopes:
            yield node.value, Holder("result", scopes[-1].name)
        elif isinstance(node, ast.Call):
            for function, is_bound in self._functions.get(last_name(node.func), ()):
                yield from _passed(node, function, is_bound)

    def _assigned(self, target: ast.AST, value: ast.AST) -> Iterator[tuple[ast.AST, Holder]]:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                yield from self._assigned(*pair)
        elif holder := self.holder(target):
            yield value, holder


def _passed(call: ast.Call, function: Function, is_bound: bool) -> Iterator[tuple[ast.AST, Holder]]:
    positional = [*function.args.posonlyargs, *function.args.args]
    for argument, parameter in zip(call.args, positional[1:] if is_bound else positional, strict=False):
        yield argument, Holder("variable", parameter.arg, function)
    for keyword in call.keywords:
        if keyword.arg:
            yield keyword.value, Holder("variable", keyword.arg, function)


def _with_scopes(tree: ast.Module) -> list[tuple[ast.AST, tuple[Function, ...]]]:
    """Return each node with the functions around it, outermost first."""
    nodes: list[tuple[ast.AST, tuple[Function, ...]]] = [(tree, ())]
    for node, scopes in nodes:
        inner = (*scopes, node) if isinstance(node, Function) else scopes
        nodes += [(child, inner) for child in ast.iter_child_nodes(node)]
    return nodes


def _local_names(function: Function) -> set[str]:
    names: set[str] = set()
    shared: set[str] = set()
    nodes = list(ast.iter_child_nodes(function))
    for node in nodes:
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            shared.update(node.names)
        if not isinstance(node, Function):
            nodes += ast.iter_child_nodes(node)
    return names - shared
