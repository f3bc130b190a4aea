"""Finds the user's line that sets a flag, or that uses a part of a model."""

from __future__ import annotations

import ast

from hangdoctor.model.frames import Frame
from hangdoctor.source.cache import Sources
from hangdoctor.source.program import Program
from hangdoctor.source.syntax import DEFINITIONS, spell, statements_around


def line_setting(program: Program, sources: Sources, flag: str) -> Frame | None:
    """Return the first line that assigns anything but False to a variable or an attribute of some name."""
    name = flag.rpartition(".")[2]
    for file in program.files():
        module = sources.function(file, 0)
        for node in ast.walk(module) if module else ():
            if isinstance(node, ast.Assign | ast.AugAssign) and getattr(node.value, "value", None) is not False:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                if any(spell(target).rpartition(".")[2] == name for target in targets):
                    return _frame(sources, file, node.lineno)
    return None


def line_using(sources: Sources, file: str, function_line: int, attribute: str) -> Frame | None:
    """Return the first line of a function that reads an attribute of some name."""
    function = sources.function(file, function_line) if sources.is_user_file(file) else None
    nodes = ast.walk(function) if function else ()
    lines = [node.lineno for node in nodes if isinstance(node, ast.Attribute) and node.attr == attribute]
    return _frame(sources, file, min(lines)) if lines else None


def _frame(sources: Sources, file: str, line: int) -> Frame:
    module = sources.function(file, 0)
    around = statements_around(module, line) if module else ()
    names = [statement.name for statement in around if isinstance(statement, DEFINITIONS)]
    return sources.frame(".".join(names) or "<module>", file, line, True)
