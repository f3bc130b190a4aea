"""The syntax trees of the files that define and use a dataset."""

from __future__ import annotations

import ast
import os
import tokenize
from functools import lru_cache

from hangdoctor.source.syntax import parse

Function = ast.FunctionDef | ast.AsyncFunctionDef
# The methods that change a container, an array or a tensor in place.
ADDS = {"add", "append", "appendleft", "extend", "insert", "setdefault", "update"}
REMOVES = {"clear", "discard", "pop", "popitem", "popleft", "remove", "fill", "fill_", "zero_"}
_MAX_BYTES = 2 << 20


@lru_cache(maxsize=4)
def tree_of(file: str) -> ast.Module | None:
    """Return a file's tree; None if it is missing, too large or not valid."""
    try:
        if not os.path.isfile(file) or os.path.getsize(file) > _MAX_BYTES:
            return None
        with tokenize.open(file) as text:
            return parse(text.read())
    except (OSError, SyntaxError, ValueError):
        return None


def last_name(node: ast.AST) -> str:
    """Return `b` for `b` and for `a.b`; empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
