"""The names that a function refers to and binds, from its syntax."""

from __future__ import annotations

import ast
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from hangdoctor.source.syntax import (
    Body,
    Function,
    With,
    child_statements,
    covers,
    own_expressions,
    statements_around,
    statements_under,
)


class References(NamedTuple):
    """Of a function and all that is nested in it."""

    # Each variable that it reads, with the attributes that follow: `("os", "path", "exists")`.
    paths: frozenset[tuple[str, ...]]
    attributes: frozenset[str]
    # Every identifier, to check that the text is still that of the running code.
    identifiers: frozenset[str]
    imports: bool
    raises: bool
    calls: bool
    # The names that it, or a function nested in it, declares global.
    globals: frozenset[str]


class Binding(NamedTuple):
    """One way in which a variable gets its value: from an expression, or from each element of one."""

    source: ast.expr
    each: bool = False


@lru_cache(maxsize=256)
def references(function: Body) -> References:
    # Decorators, annotations and defaults were evaluated when the function was made.
    body = [function.body] if isinstance(function, ast.Lambda) else function.body
    nodes = [node for part in body for node in ast.walk(part)]
    prefixes = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    paths = (_path(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute) and node not in prefixes)
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    # A pattern reads attributes without a dot.
    attributes |= {name for node in nodes if isinstance(node, ast.MatchClass) for name in node.kwd_attrs}
    variables = {node.id for node in nodes if isinstance(node, ast.Name)}
    return References(
        frozenset(filter(None, paths)),
        frozenset(attributes),
        frozenset(attributes | variables),
        imports=any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes),
        raises=any(isinstance(node, ast.Raise | ast.Assert) for node in nodes),
        calls=any(isinstance(node, ast.Call) for node in nodes),
        globals=frozenset(name for node in nodes if isinstance(node, ast.Global) for name in node.names),
    )


@lru_cache(maxsize=256)
def bindings(function: Body) -> dict[str, list[Binding]]:
    """Return each of a function's own variables with the assignments to it that can be followed."""
    found: dict[str, list[Binding]] = defaultdict(list)
    if isinstance(function, Function | ast.Lambda):
        found.update((node.arg, []) for node in ast.walk(function.args) if isinstance(node, ast.arg))
    outer: set[str] = set()
    for statement in statements_under(child_statements(function)):
        if isinstance(statement, ast.Global | ast.Nonlocal):
            outer.update(statement.names)
        for node in (statement, *own_expressions(statement)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                found.setdefault(node.id, [])
            for target, binding in _assignments(node):
                if isinstance(target, ast.Name):
                    found[target.id].append(binding)
    return {name: assignments for name, assignments in found.items() if name not in outer}


def _assignments(node: ast.AST) -> list[tuple[ast.expr | None, Binding]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            return [(target, Binding(value)) for target, value in zip(targets, values, strict=False)]
        case ast.Assign(targets=targets, value=value):
            return [(target, Binding(value)) for target in targets]
        case ast.NamedExpr(target=name, value=value):
            return [(name, Binding(value))]
        case ast.For(target=target, iter=iterable) | ast.comprehension(target=target, iter=iterable):
            return [(target, Binding(iterable, each=True))]
    items = node.items if isinstance(node, With) else []
    return [(item.optional_vars, Binding(item.context_expr)) for item in items]


def _path(node: ast.expr) -> tuple[str, ...]:
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return (node.id, *reversed(attributes)) if isinstance(node, ast.Name) else ()


def may_hold_temporaries(function: ast.AST, line: int) -> bool:
    """Return whether a frame may keep more on its value stack than the objects of its open loops and blocks."""
    *blocks, statement = list(statements_around(function, line)) or [ast.Pass()]
    for block in blocks:
        # A handler or a `finally` has the exception there, and a `match` its subject.
        in_handler = hasattr(block, "handlers") and not any(covers(part, line) for part in getattr(block, "body", ()))
        if in_handler or isinstance(block, ast.Match):
            return True
    # The result of one call waits there while the next is made.
    steps = sum(isinstance(node, ast.Call | ast.comprehension) for node in own_expressions(statement))
    return steps + isinstance(statement, ast.For) > 1
