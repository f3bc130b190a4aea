"""What source text says about a line: its calls, the locks that it runs under, and the loops and tests around it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from hangdoctor.libraries.calls import CHANGES_CONTAINER, COORDINATING, EXITS, TIME_LIMIT
from hangdoctor.model.frames import Call, Guard, Loop
from hangdoctor.source import loops
from hangdoctor.source.syntax import (
    DEFINITIONS,
    With,
    called_name,
    callee,
    child_statements,
    covers,
    first_line,
    own_calls,
    own_expressions,
    parse,
    spell,
    statements_around,
    statements_under,
)

_MAX_CALLS_IN_PLACE = 40
_LONGEST_LINE = 500


class Facts(NamedTuple):
    """Fields of a Frame."""

    calls: tuple[Call, ...] = ()
    holds: tuple[Call, ...] = ()
    loops: tuple[Loop, ...] = ()
    function_line: int | None = None
    guards: tuple[Guard, ...] = ()
    contexts: tuple[str, ...] = ()
    catches: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    cleans_up: bool = False


def calls_in_line(text: str, line: int) -> tuple[Call, ...]:
    """Return the calls of one line seen alone, as in a traceback."""
    text = text.strip()[:_LONGEST_LINE]
    text = text.removeprefix("el") if text.startswith("elif ") else text
    for candidate in (text, f"{text} pass", f"{text})", f"{text}): pass"):
        if (tree := parse(candidate)) and tree.body:
            return tuple(Call(call.receiver, call.method, line) for call in _own_calls(tree.body[0], tree))
    return ()


def facts_at(tree: ast.Module, line: int) -> Facts:
    """Return what is known of a line. What is around it comes from its own function only, innermost first."""
    path = list(statements_around(tree, line))
    if not path:
        return Facts()
    scopes = [depth for depth, node in enumerate(path[:-1]) if isinstance(node, DEFINITIONS)]
    scope: ast.AST = path[scopes[-1]] if scopes else tree
    path = path[scopes[-1] + 1 :] if scopes else path
    blocks = [node for node in path[:-1] if isinstance(node, With)]
    entered = [call for block in blocks for call in _entered(block, scope)]
    made = [item.context_expr for block in blocks for item in block.items if isinstance(item.context_expr, ast.Call)]
    # `with lock: step()` and `first(); second()` are two statements on one line.
    on_line = dict.fromkeys([*(node for node in statements_under(path[:1]) if node.lineno == line), path[-1]])
    on_line |= dict.fromkeys(node for node in child_statements(scope) if node.lineno == line)
    return Facts(
        calls=tuple(call for node in on_line for call in _own_calls(node, scope))[:_MAX_CALLS_IN_PLACE],
        holds=(*reversed(entered), *_unreleased(scope, path[-1].lineno)),
        loops=tuple(_loop(node, scope, tree) for node in reversed(path) if isinstance(node, loops.AnyLoop)),
        function_line=first_line(scope),
        guards=tuple(_guard(node) for node in reversed(path) if isinstance(node, ast.If) and _in_body(node, line)),
        contexts=tuple(spell(call.func).rpartition(".")[2] for call in made),
        catches=tuple(name for node in reversed(path) for name in _caught(node, line)),
        changes=() if isinstance(scope, ast.Module) else _changes(scope),
        cleans_up=any(_runs_on_the_way_out(node, line) for node in path),
    )


def coordinating_calls(tree: ast.Module) -> list[Call]:
    """Return a file's calls that bear on who waits for whom, each with its function."""
    calls = list(_calls_under(tree.body, tree))
    for node in ast.walk(tree):
        if isinstance(node, DEFINITIONS):
            calls.extend(_calls_under(node.body, node))
    return sorted((call for call in calls if call.method in COORDINATING), key=lambda call: call.line)


def describe_call(node: ast.Call, scope: ast.AST) -> Call | None:
    """Return a call of a method or of a named function."""
    passes_none = any(isinstance(argument, ast.Constant) and argument.value is None for argument in node.args)
    match callee(node):
        case ast.Attribute(value=receiver, attr=method):
            call = make_call(spell(receiver), method, node.lineno, scope, passes_none)
        case ast.Name(id=function):
            call = make_call("", function, node.lineno, scope, passes_none)
        case ast.Call(func=function):
            call = make_call(spell(function) + "()", "__call__", node.lineno, scope, passes_none)
        case _:
            return None
    given = (k.arg or "" for k in node.keywords if not (isinstance(k.value, ast.Constant) and k.value.value is None))
    return replace(call, has_timeout=True) if any(map(TIME_LIMIT.search, given)) else call


def make_call(receiver: str, method: str, line: int, scope: ast.AST, passes_none: bool = False) -> Call:
    name = "<lambda>" if isinstance(scope, ast.Lambda) else getattr(scope, "name", "<module>")
    return Call(receiver, method, line, name, first_line(scope), passes_none)


def _caught(statement: ast.stmt, line: int) -> Iterator[str]:
    kinds: list[ast.expr] = []
    if isinstance(statement, With):
        calls = (item.context_expr for item in statement.items if isinstance(item.context_expr, ast.Call))
        kinds = [kind for call in calls if called_name(call) == "suppress" for kind in call.args]
    elif any(covers(part, line) for part in getattr(statement, "body", ())):
        for handler in getattr(statement, "handlers", ()):
            if not isinstance(handler.body[-1], ast.Raise):
                kinds += getattr(handler.type, "elts", [handler.type or ast.Name("BaseException")])
    yield from map(_last_name, kinds)


def _runs_on_the_way_out(statement: ast.stmt, line: int) -> bool:
    handlers = (handler.body for handler in getattr(statement, "handlers", ()) if _gives_up(handler.body[-1]))
    return any(covers(part, line) for block in (getattr(statement, "finalbody", ()), *handlers) for part in block)


def _gives_up(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or any(called_name(call) in EXITS for call in own_calls(statement))


def _caught_in(loop: loops.AnyLoop) -> Iterator[str]:
    for statement in statements_under(loop.body):
        for first in getattr(statement, "body", ())[:1]:
            yield from _caught(statement, first.lineno)


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _changes(function: ast.AST) -> tuple[str, ...]:
    names: set[str] = set()
    for node in ast.walk(function):
        match node:
            case ast.Global(names=declared) | ast.Nonlocal(names=declared):
                names.update(declared)
            case ast.Attribute(ctx=ast.Store(), attr=name):
                names.add(name)
            case ast.Subscript(ctx=ast.Store() | ast.Del(), value=container):
                names.add(_last_name(container))
            case ast.Call(func=ast.Attribute(value=container, attr=method)) if method in CHANGES_CONTAINER:
                names.add(_last_name(container))
    return tuple(sorted(names - {""}))[:_MAX_CALLS_IN_PLACE]


def _in_body(test: ast.If, line: int) -> bool:
    return any(covers(statement, line) for statement in test.body)


def _guard(statement: ast.If) -> Guard:
    operands, pending = [], [statement.test]
    while pending:
        match pending.pop():
            case ast.BoolOp(values=values):
                pending += values
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                pending.append(operand)
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() | ast.In()], comparators=[right]):
                pending += [left, right]
            case ast.Name() | ast.Attribute() | ast.Call() as operand:
                operands.append(spell(operand))
    return Guard(statement.lineno, tuple(operands))


def _loop(loop: loops.AnyLoop, scope: ast.AST, tree: ast.Module) -> Loop:
    parts = [part for test, _ in loops.exit_tests(loop) for part in ast.walk(test)]
    called = {part.func for part in parts if isinstance(part, ast.Call)}
    called |= {part.value for part in parts if isinstance(part, ast.Attribute)}
    deciding = set(_calls_in(parts, scope))
    calls = [replace(call, decides=call in deciding) for call in _calls_under([loop], scope)]
    path = loops.file_that_must_go(loop)
    return Loop(
        loop.lineno,
        loops.is_open_ended(loop, tree),
        tuple(calls[:_MAX_CALLS_IN_PLACE]),
        awaits_removal=path is not None,
        path=spell(path) if path else "",
        exit_tests=sum(not isinstance(test, ast.Constant) for test, _ in loops.exit_tests(loop)),
        watches=tuple(sorted({_last_name(part) for part in parts if part not in called} - {""})),
        catches=tuple(dict.fromkeys(_caught_in(loop))),
    )


def _calls_under(statements: Iterable[ast.stmt], scope: ast.AST) -> Iterator[Call]:
    for statement in statements_under(statements):
        yield from _own_calls(statement, scope)


def _own_calls(statement: ast.stmt, scope: ast.AST) -> Iterator[Call]:
    if isinstance(statement, With):
        yield from _entered(statement, scope)
    yield from _calls_in(own_expressions(statement), scope)


def _calls_in(parts: Iterable[ast.AST], scope: ast.AST) -> Iterator[Call]:
    for node in parts:
        # Reading this property of a process is a way to ask whether it lives.
        if isinstance(node, ast.Attribute) and node.attr == "exitcode":
            yield make_call(spell(node.value), "is_alive", node.lineno, scope)
        elif isinstance(node, ast.Call) and (call := describe_call(node, scope)):
            yield call


def _entered(statement: With, scope: ast.AST) -> Iterator[Call]:
    """Yield the objects that a `with` enters by name. What a call returns is known only from the job's memory."""
    for item in statement.items:
        receiver = spell(item.context_expr)
        if not receiver.endswith("()") or receiver.endswith(".get_lock()"):
            yield make_call(receiver, "__enter__", item.context_expr.lineno, scope)


def _unreleased(scope: ast.AST, line: int) -> list[Call]:
    """Return the bare `acquire()` calls above a line that no `release()` above it answers."""
    taken: dict[str, Call] = {}
    for call in _calls_under(child_statements(scope), scope):
        if call.line < line and call.method == "acquire":
            taken[call.receiver] = call
        elif call.line < line and call.method == "release":
            taken.pop(call.receiver, None)
    return list(taken.values())
