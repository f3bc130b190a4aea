"""Which package each name of a file stands for: an import, or whatever was made by calling one.

Scopes and order are ignored, so two variables of one name share an answer. It only chooses lines and words.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from hangdoctor.source.syntax import DEFINITIONS, Function, called_name

# How many assignments and calls an object is followed through.
_ROUNDS = 4
# Names of the standard library under another package's roof.
_ALIASES = {"torch.multiprocessing": "multiprocessing", "multiprocess": "multiprocessing"}
# What these decorate is still the user's plain function.
_PLAIN_DECORATORS = frozenset({"functools", "contextlib", "dataclasses", "abc", "typing"})


class Origins:
    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self.imports = {name: package for node in nodes for name, package in _imported(node)}
        # An attribute is filed as `.name`, and what a function of the file returns as `name()`.
        self._packages = dict(self.imports)
        functions = {node.name: function for node in nodes if (function := constructor_or_function(node))}  # type: ignore[attr-defined]
        flows = [flow for node in nodes for flow in _flows(node, functions)]
        for _ in range(_ROUNDS):
            for key, value in flows:
                if key not in self._packages and (package := self.package_of(value)):
                    self._packages[key] = package
            for function in (node for node in nodes if isinstance(node, Function)):
                for package in {self.package_of(d) for d in function.decorator_list} - _PLAIN_DECORATORS - {""}:
                    self._packages.setdefault(function.name, package)

    def package_of(self, node: ast.expr) -> str:
        """Return the package that an expression comes from; empty if none shows."""
        package = ""
        while not isinstance(node, ast.Name):
            match node:
                case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if f"{name}()" in self._packages:
                    package, node = self._packages[f"{name}()"], node.func
                case ast.Attribute(value=inner, attr=name):
                    package, node = self._packages.get(f".{name}", package), inner
                case ast.Call(func=inner) | ast.Subscript(value=inner) | ast.Await(value=inner):
                    node = inner
                case _:
                    return package
        return self.imports.get(node.id) or package or self._packages.get(node.id, "")

    def is_made_object(self, node: ast.expr) -> bool:
        """Return whether a callee is an object that the job has made, or its method, and no function of a module."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return not isinstance(node, ast.Name) or node.id not in self.imports


def constructor_or_function(node: ast.AST) -> Function | None:
    """Return what runs when a definition is called."""
    if isinstance(node, ast.ClassDef):
        return next((part for part in node.body if isinstance(part, Function) and part.name == "__init__"), None)
    return node if isinstance(node, Function) else None


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, _package(alias.name)) if alias.asname else (top, _package(top))
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield from ((alias.asname or alias.name, _package(f"{node.module}.{alias.name}")) for alias in node.names)


def _package(module: str) -> str:
    own = (package for start, package in _ALIASES.items() if f"{module}.".startswith(f"{start}."))
    return next(own, module.partition(".")[0])


def _flows(node: ast.AST, functions: dict[str, Function]) -> Iterator[tuple[str, ast.expr]]:
    """Yield each name that a node gives a value, with that value."""
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((key, value) for target in targets for key in _keys(target))
        case (
            ast.AnnAssign(target=target, value=ast.expr() as value)
            | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
        ):
            yield from ((key, value) for key in _keys(target))
        case ast.Call(args=arguments, keywords=keywords) if function := functions.get(called_name(node)):
            parameters = [parameter.arg for parameter in function.args.args if parameter.arg not in ("self", "cls")]
            yield from zip(parameters, arguments, strict=False)
            yield from ((keyword.arg, keyword.value) for keyword in keywords if keyword.arg)
        case _ if isinstance(node, DEFINITIONS):
            returns = (part.value for part in ast.walk(node) if isinstance(part, ast.Return) and part.value)
            yield from ((f"{node.name}()", value) for value in returns if isinstance(node, Function))


def _keys(target: ast.expr) -> list[str]:
    return (
        [target.id]
        if isinstance(target, ast.Name)
        else [f".{target.attr}"]
        if isinstance(target, ast.Attribute)
        else []
    )
