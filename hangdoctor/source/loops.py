"""What the syntax of a loop says about when it ends."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from hangdoctor.libraries.calls import CREATES_FILE, ENDLESS_ITERATORS, READS_CLOCK, TESTS_FILE
from hangdoctor.source.syntax import Function, called_name, own_expressions, spell, statements_under

AnyLoop = ast.While | ast.For | ast.AsyncFor


def exit_tests(loop: AnyLoop) -> Iterator[tuple[ast.expr, bool]]:
    """Yield each test that can end a loop, with the result that does."""
    if isinstance(loop, ast.While):
        yield loop.test, False
    for statement in statements_under(loop.body):
        if isinstance(statement, ast.Assert):
            yield statement.test, False
        elif isinstance(statement, ast.If) and _leaves(statement.body):
            yield statement.test, True


def is_open_ended(loop: AnyLoop, tree: ast.Module) -> bool:
    """Return whether nothing shows a bound: no finite iterator, no counter and no clock."""
    if not isinstance(loop, ast.While):
        endless = isinstance(loop.iter, ast.Call) and spell(loop.iter.func).rpartition(".")[2] in ENDLESS_ITERATORS
        if not endless:
            return False
    clocks = _clock_functions(tree)
    changing = _changing_names(loop, clocks)
    for test, _ in exit_tests(loop):
        comparisons = [node for node in ast.walk(test) if isinstance(node, ast.Compare)]
        if _calls_any(test, clocks) or any(_names_in(comparison) & changing for comparison in comparisons):
            return False
    return True


def file_that_must_go(loop: AnyLoop) -> ast.expr | None:
    """Return the path of a file whose existence keeps a loop going, as that of a lock file does."""
    for test, ends_on in exit_tests(loop):
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test, ends_on = test.operand, not ends_on
        if isinstance(test, ast.Call) and called_name(test) in TESTS_FILE and not ends_on:
            return _path_of(test)
    for statement in statements_under(loop.body):
        if isinstance(statement, ast.Try):
            retries = any(h.type and "FileExistsError" in _names_in(h.type) for h in statement.handlers)
            parts = (node for inner in statements_under(statement.body) for node in own_expressions(inner))
            for call in (node for node in parts if isinstance(node, ast.Call)):
                if called_name(call) not in CREATES_FILE:
                    continue
                if retries or any(name.endswith("O_EXCL") for name in _names_in(call)):
                    return _path_of(call)
    return None


def _path_of(call: ast.Call) -> ast.expr:
    """Return the first argument of a function such as `os.mkdir`, or the object of a method such as `Path.mkdir`."""
    return call.args[0] if call.args else getattr(call.func, "value", call.func)


def _leaves(block: list[ast.stmt]) -> bool:
    return any(isinstance(statement, ast.Break | ast.Return | ast.Raise) for statement in block)


def _names_in(node: ast.AST) -> set[str]:
    return {spell(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)}


def _calls_any(node: ast.AST, names: frozenset[str]) -> bool:
    return any(isinstance(part, ast.Call) and called_name(part) in names for part in ast.walk(node))


def _changing_names(loop: AnyLoop, clocks: frozenset[str]) -> set[str]:
    """Return the variables that count the turns of a loop, or that it sets from a clock."""
    changing = set() if isinstance(loop, ast.While) or spell(loop.iter).endswith("iter()") else _names_in(loop.target)
    for statement in statements_under(loop.body):
        if isinstance(statement, ast.AugAssign):
            changing.add(spell(statement.target))
        elif isinstance(statement, ast.Assign):
            targets = {spell(target) for target in statement.targets}
            is_sum = isinstance(statement.value, ast.BinOp) and isinstance(statement.value.op, ast.Add | ast.Sub)
            counts = is_sum and _names_in(statement.value) & (changing | targets)
            if counts or _calls_any(statement.value, clocks):
                changing |= targets
    return changing


@lru_cache(maxsize=4)
def _clock_functions(tree: ast.Module) -> frozenset[str]:
    """Return the names under which a file can read a clock: the standard ones, aliases, and its own helpers."""
    nodes = list(ast.walk(tree))
    aliases = {
        node.asname for node in nodes if isinstance(node, ast.alias) and node.name in READS_CLOCK and node.asname
    }
    clocks = READS_CLOCK | aliases
    helpers = set()
    for function in (node for node in nodes if isinstance(node, Function)):
        returns = (statement for statement in statements_under(function.body) if isinstance(statement, ast.Return))
        if any(_calls_any(statement, clocks) for statement in returns):
            helpers.add(function.name)
    return clocks | helpers
