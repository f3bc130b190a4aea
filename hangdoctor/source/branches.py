"""The places in a function at which ranks can go different ways."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from hangdoctor.model.frames import Branch
from hangdoctor.source.loops import AnyLoop
from hangdoctor.source.syntax import DEFINITIONS, Body, child_statements, spell

_MAX_BRANCHES, _MAX_OPERANDS = 24, 6


def branches_near(function: Body, line: int) -> tuple[Branch, ...]:
    """Return the branches of a function that are nearest to a line, in order."""
    nearest = sorted(_branches(function, 0), key=lambda branch: max(branch.line - line, line - branch.end, 0))
    return tuple(sorted(nearest[:_MAX_BRANCHES], key=lambda branch: branch.line))


def _branches(block: ast.AST, loop: int) -> Iterator[Branch]:
    for statement in child_statements(block):
        end = statement.end_lineno or statement.lineno
        match statement:
            case ast.If(test=test, body=body, orelse=orelse):
                else_line = orelse[0].lineno if orelse else 0
                yield Branch("if", statement.lineno, else_line, end, _read_by(test), _jump([*body, *orelse]), loop)
            case ast.While(test=test) if not isinstance(test, ast.Constant):
                yield Branch("while", statement.lineno, 0, end, _read_by(test), loop=statement.lineno)
        for handler in getattr(statement, "handlers", ()):
            yield Branch("except", handler.lineno, 0, handler.end_lineno, (), _jump(handler.body), loop)
        if not isinstance(statement, DEFINITIONS):
            yield from _branches(statement, statement.lineno if isinstance(statement, AnyLoop) else loop)


def _jump(statements: list[ast.stmt]) -> Literal["", "break", "continue", "return"]:
    for statement in statements:
        match statement:
            case ast.Break():
                return "break"
            case ast.Continue():
                return "continue"
            case ast.Return():
                return "return"
    return ""


def _read_by(test: ast.expr) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_operands(test)))[:_MAX_OPERANDS]


def _operands(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        yield spell(node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _operands(child)
