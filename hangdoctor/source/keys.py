"""Works out the keys that a line asks a store for, from its text and the values of the variables in it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from contextlib import suppress

from hangdoctor.source.syntax import Body, own_calls, spell, statements_around

_VARIABLE = ast.Name | ast.Attribute | ast.Subscript
# The job's text must not be able to ask for a string of any length.
_NARROW_FORMAT = re.compile(r"\D*\d{0,2}\D*")


def key_expressions(function: Body, line: int, receiver: str) -> list[ast.expr]:
    """Return the key, or each key of the list, that a line passes to a method of some object."""
    statements = list(statements_around(function, line))[-1:]
    for call in (call for statement in statements for call in own_calls(statement)):
        if isinstance(call.func, ast.Attribute) and spell(call.func.value) == receiver and call.args:
            return list(getattr(call.args[0], "elts", call.args[:1]))
    return []


def variables_in(node: ast.AST) -> list[str]:
    """Return the variables and attributes whose values a key is made of."""
    if isinstance(node, _VARIABLE):
        return [spell(node)]
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [name for part in parts for name in variables_in(part)]


def key_text(node: ast.expr, values: Mapping[str, int | str]) -> str:
    """Return a key, or nothing if it is made in a way that is not understood."""
    with suppress(KeyError, TypeError, ValueError):
        return str(_value(node, values))
    return ""


def _value(node: ast.expr, values: Mapping[str, int | str]) -> int | str:
    match node:
        case ast.Constant(value=str() | int() as constant):
            return constant
        case ast.JoinedStr(values=parts):
            return "".join(str(_value(part, values)) for part in parts)
        case ast.FormattedValue(value=inner, conversion=-1, format_spec=spec):
            if _NARROW_FORMAT.fullmatch(form := str(_value(spec, values)) if spec else ""):
                return format(_value(inner, values), form)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _value(left, values) + _value(right, values)  # type: ignore[operator]
        case ast.BinOp(left=left, op=ast.Sub(), right=right):
            return _value(left, values) - _value(right, values)  # type: ignore[operator]
        case ast.Call(func=ast.Name(id="str"), args=[inner]):
            return str(_value(inner, values))
    if isinstance(node, _VARIABLE):
        return values[spell(node)]
    raise ValueError
