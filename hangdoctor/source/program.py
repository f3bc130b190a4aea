"""Follows calls through the text of the user's files, for what ran earlier and so is on no stack."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from hangdoctor.model.frames import Frame
from hangdoctor.source.cache import Sources
from hangdoctor.source.origins import constructor_or_function
from hangdoctor.source.syntax import DEFINITIONS, Body, Function, called_name, own_calls, statements_of

_MAX_FUNCTIONS = 100


class Code(NamedTuple):
    """A function or a module's top level."""

    file: str
    body: Body


class Statement(NamedTuple):
    code: Code
    node: ast.stmt
    # The statement whose call led here. None in a function that is still on the stack.
    caller: Statement | None = None


class Program:
    """The user's code, as seen from one stack. Its outermost file's folder is where imports are looked for."""

    def __init__(self, sources: Sources, stack: Sequence[Frame], cwd: str) -> None:
        self._sources, self._stack = sources, [frame for frame in reversed(stack) if frame.user]
        self._roots = [*(os.path.dirname(frame.file) for frame in self._stack[:1]), cwd]
        self._definitions = cache(self._find_definitions)

    def code_of(self, frame: Frame) -> Code | None:
        body = None if frame.function_line is None else self._sources.function(frame.file, frame.function_line)
        return Code(frame.file, body) if body else None

    def so_far(self) -> list[Statement]:
        """Return, in order, the statements that may have run before the stack got to where it is."""
        on_stack = [(code, frame.line) for frame in self._stack if (code := self.code_of(frame))]
        seen = {_key(code) for code, _ in on_stack}
        return [
            found
            for code, line in on_stack
            for node in statements_of(code.body)
            if node.lineno <= line
            for found in self._with_callees(Statement(code, node), seen)
        ]

    def reachable(self, starts: Iterable[Code]) -> list[Statement]:
        """Return the statements of some functions, and of those that they call."""
        codes = list(starts)
        seen = set(map(_key, codes))
        statements = (Statement(code, node) for code in codes for node in statements_of(code.body))
        return [found for statement in statements for found in self._with_callees(statement, seen)]

    def named(self, file: str, name: str) -> list[Code]:
        """Return the functions that a name may mean in a file: its own, a method, or one imported from the user's."""
        definitions = self._definitions(file).get(name, ())
        return [Code(home, function) for home, node in definitions if (function := constructor_or_function(node))]

    def files(self) -> list[str]:
        """Return the user's files on the stack, and those that they import definitions from."""
        own = [frame.file for frame in self._stack]
        imported = (home for file in own for found in self._definitions(file).values() for home, _ in found)
        return list(dict.fromkeys((*own, *imported)))

    def is_users_module(self, package: str) -> bool:
        return any(os.path.isdir(f"{root}/{package}") or os.path.isfile(f"{root}/{package}.py") for root in self._roots)

    def _with_callees(self, statement: Statement, seen: set[tuple[str, int]]) -> Iterator[Statement]:
        # Arguments come after their call in the tree, and are worked out before it.
        for call in reversed(own_calls(statement.node)):
            for code in self.named(statement.code.file, called_name(call))[:1]:
                if _key(code) not in seen and len(seen) < _MAX_FUNCTIONS and not self._is_librarys(statement, call):
                    seen.add(_key(code))
                    for node in statements_of(code.body):
                        yield from self._with_callees(Statement(code, node, statement), seen)
        yield statement

    def _is_librarys(self, statement: Statement, call: ast.Call) -> bool:
        origins = self._sources.origins(statement.code.file)
        package = origins.package_of(call.func) if origins and isinstance(call.func, ast.Attribute) else ""
        return bool(package) and not self.is_users_module(package)

    def _find_definitions(self, file: str) -> dict[str, list[tuple[str, ast.AST]]]:
        found: dict[str, list[tuple[str, ast.AST]]] = {}
        for node in self._nodes(file):
            if isinstance(node, DEFINITIONS):
                found.setdefault(node.name, []).append((file, node))
            elif isinstance(node, ast.ImportFrom | ast.Import):
                for alias in node.names:
                    for home, definition in self._imported(file, node, alias.name):
                        is_wanted = isinstance(node, ast.ImportFrom) and definition.name == alias.name
                        name = alias.asname if is_wanted and alias.asname else definition.name
                        found.setdefault(name, []).append((home, definition))
        return found

    def _imported(
        self, file: str, statement: ast.ImportFrom | ast.Import, name: str
    ) -> Iterator[tuple[str, Function | ast.ClassDef]]:
        """Yield all the definitions of the user's module that an import reads."""
        level, module = getattr(statement, "level", 0), getattr(statement, "module", None) or ""
        roots = [os.path.normpath(file + "/.." * level)] if level else self._roots
        folders = [
            f"{root}/{path.replace('.', '/')}" for root in roots for path in (f"{module}.{name}", module) if path
        ]
        paths = (os.path.normpath(folder + end) for folder in folders for end in (".py", "/__init__.py"))
        home = next((path.replace("\\", "/") for path in paths if os.path.isfile(path)), "")
        yield from ((home, node) for node in (self._nodes(home) if home else ()) if isinstance(node, DEFINITIONS))

    def _nodes(self, file: str) -> list[ast.AST]:
        module = self._sources.function(file, 0) if self._sources.is_user_file(file) else None
        return list(ast.walk(module)) if module else []


def _key(code: Code) -> tuple[str, int]:
    return code.file, getattr(code.body, "lineno", 0)
