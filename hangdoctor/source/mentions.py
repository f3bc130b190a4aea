"""Finds the user's line that sets a flag, or that uses a part of a model."""

from __future__ import annotations

import ast

from hangdoctor.libraries.registry import FLAG_SETTERS
from hangdoctor.model.frames import Frame
from hangdoctor.source.cache import Sources
from hangdoctor.source.program import Program
from hangdoctor.source.syntax import DEFINITIONS, called_name, spell, statements_around


def line_setting(program: Program, sources: Sources, flag: str) -> Frame | None:
    """Return the first line that assigns anything but False to a flag, or else makes a library's callback that does."""
    name = flag.rpartition(".")[2]
    modules = ((file, sources.function(file, 0)) for file in program.files())
    nodes = [(file, node) for file, module in modules if module for node in ast.walk(module)]
    for file, node in nodes:
        if isinstance(node, ast.Assign | ast.AugAssign) and getattr(node.value, "value", None) is not False:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(spell(target).rpartition(".")[2] == name for target in targets):
                return _frame(sources, file, node.lineno)
    for file, node in nodes:
        if isinstance(node, ast.Call) and called_name(node) in FLAG_SETTERS.get(name, ()):
            return _frame(sources, file, node.lineno)
    return None


def line_using(sources: Sources, file: str, function_line: int, attribute: str) -> Frame | None:
    """Return the first line of a function that calls an attribute of some name, or else that reads it."""
    function = sources.function(file, function_line) if sources.is_user_file(file) else None
    nodes = list(ast.walk(function)) if function else []
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    uses = [(n not in called, n.lineno) for n in nodes if isinstance(n, ast.Attribute) and n.attr == attribute]
    return _frame(sources, file, min(uses)[1]) if uses else None


def _frame(sources: Sources, file: str, line: int) -> Frame:
    module = sources.function(file, 0)
    around = statements_around(module, line) if module else ()
    names = [statement.name for statement in around if isinstance(statement, DEFINITIONS)]
    return sources.frame(".".join(names) or "<module>", file, line, True)
