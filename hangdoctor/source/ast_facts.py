"""What source text says about a line: its calls, the locks that it runs under, and the loops around it."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hangdoctor.model.frames import Call, Loop

MAX_CALLS = 400

# The calls that lock, feed, signal, start or end something, or make the object that does.
COORDINATING = frozenset(
    {"__enter__", "acquire", "release", "put", "put_nowait", "get", "get_nowait", "task_done", "join", "wait"}
    | {"set", "set_result", "set_exception", "notify", "notify_all", "send", "send_bytes", "recv", "recv_bytes"}
    | {"start", "terminate", "kill", "killpg", "_exit", "abort", "cancel", "close", "shutdown", "interrupt_main"}
    | {"send_signal", "pthread_kill", "raise_signal", "suspend", "alarm", "setitimer", "dump_traceback_later"}
    | {"sendall", "accept"}
    | {"read", "readline", "communicate", "register", "flock", "lockf", "Popen", "Pool", "Barrier", "DataLoader"}
)
_CLOCK = re.compile(r"(?i)time|monotonic|perf_counter|deadline|elapsed|\bnow\b|until|expir")
_LOCK = re.compile(r"(?i)(?<![bc])lock|baton|O_EXCL|FileExistsError")
_ENDLESS = frozenset({"count", "cycle", "repeat", "iter"})
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.While, ast.For, ast.AsyncFor)
_WITHS = (ast.With, ast.AsyncWith)


class Facts(NamedTuple):
    calls: tuple[Call, ...] = ()
    holds: tuple[Call, ...] = ()
    loops: tuple[Loop, ...] = ()


def parse(source: str) -> ast.Module | None:
    """Return the syntax tree, or None for text that this Python cannot parse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def calls_in_line(text: str, line: int) -> tuple[Call, ...]:
    """Return the calls of one line seen alone, as in a traceback."""
    text = text.strip()[:500].removeprefix("el") if text.lstrip().startswith("elif ") else text.strip()[:500]
    for candidate in (text, f"{text} pass", f"{text})", f"{text}): pass"):
        if (tree := parse(candidate)) and tree.body:
            return tuple(Call(call.receiver, call.method, line) for call in _own_calls(tree.body[0], ""))
    return ()


def facts_at(tree: ast.Module, line: int) -> Facts:
    """Return what is known of a line. Locks and loops are those of its own function, innermost first."""
    path = list(_statements_around(tree, line))
    if not path:
        return Facts()
    scopes = [depth for depth, node in enumerate(path[:-1]) if isinstance(node, _SCOPES)]
    scope: ast.AST = path[scopes[-1]] if scopes else tree
    name = getattr(scope, "name", "<module>")
    path = path[scopes[-1] + 1 :] if scopes else path
    entered = [call for node in path[:-1] if isinstance(node, _WITHS) for call in _entered(node, name)]
    loops = [
        Loop(node.lineno, _is_open_ended(node), tuple(_calls_under([node], name))[:40], _names_lock(node))
        for node in reversed(path)
        if isinstance(node, _LOOPS)
    ]
    holds = [*reversed(entered), *_unreleased(scope, name, path[-1].lineno)]
    # `with lock: step()` and `first(); second()` are two statements on one line.
    on_line = dict.fromkeys([*(node for node in _statements_under(path[:1]) if node.lineno == line), path[-1]])
    on_line |= dict.fromkeys(node for node in _children(scope) if node.lineno == line)
    calls = [call for node in on_line for call in _own_calls(node, name)]
    return Facts(tuple(calls)[:40], tuple(holds), tuple(loops))


def coordinating_calls(tree: ast.Module) -> tuple[Call, ...]:
    """Return a file's calls that bear on who waits for whom, each with its function."""
    calls = list(_calls_under(tree.body, "<module>"))
    for node in ast.walk(tree):
        if isinstance(node, _SCOPES):
            calls.extend(_calls_under(node.body, node.name))
    return tuple(sorted((call for call in calls if call.method in COORDINATING), key=lambda c: c.line)[:MAX_CALLS])


def _children(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from _children(child)


def _statements_around(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    while inner := next((s for s in _children(node) if s.lineno <= line <= (s.end_lineno or s.lineno)), None):
        yield inner
        node = inner


def _statements_under(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    pending = list(statements)[::-1]
    while pending:
        statement = pending.pop()
        if not isinstance(statement, _SCOPES):
            yield statement
            pending.extend(list(_children(statement))[::-1])


def _calls_under(statements: Iterable[ast.stmt], function: str) -> Iterator[Call]:
    for statement in _statements_under(statements):
        yield from _own_calls(statement, function)


def _own_calls(statement: ast.stmt, function: str) -> Iterator[Call]:
    """Yield the calls of a simple statement, or of a compound one's header."""
    if isinstance(statement, _SCOPES):
        return
    if isinstance(statement, _WITHS):
        yield from _entered(statement, function)
    for part in ast.iter_child_nodes(statement):
        if not isinstance(part, ast.expr | ast.withitem):
            continue
        for node in ast.walk(part):
            if isinstance(node, ast.Attribute) and node.attr == "exitcode":
                yield Call(_spell(node.value), "is_alive", node.lineno, function)
            if not isinstance(node, ast.Call):
                continue
            # `iter(queue.get, None)` calls its argument.
            called = node.args[0] if _spell(node.func) == "iter" and len(node.args) == 2 else node.func
            if isinstance(called, ast.Attribute):
                yield Call(_spell(called.value), called.attr, node.lineno, function)
            elif isinstance(called, ast.Name):
                yield Call("", called.id, node.lineno, function)


def _entered(statement: ast.With | ast.AsyncWith, function: str) -> Iterator[Call]:
    for item in statement.items:
        receiver = _spell(item.context_expr)
        if not receiver.endswith("()") or "lock" in receiver.lower():
            yield Call(receiver, "__enter__", item.context_expr.lineno, function)


def _unreleased(scope: ast.AST, function: str, line: int) -> list[Call]:
    """Return the bare `acquire()` calls above a line that no `release()` above it answers."""
    taken: dict[str, Call] = {}
    for call in _calls_under(_children(scope), function):
        if call.line < line and call.method == "acquire":
            taken[call.receiver] = call
        elif call.line < line and call.method == "release":
            taken.pop(call.receiver, None)
    return list(taken.values())


def _spell(node: ast.expr, depth: int = 0) -> str:
    """Return an expression as a path of names. Arguments are left out, since literals may be data."""
    match node:
        case _ if depth > 20:
            return "…"
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=attribute):
            return f"{_spell(value, depth + 1)}.{attribute}"
        case ast.Subscript(value=value, slice=ast.Constant(value=int() | str() as key)) if len(str(key)) < 30:
            return f"{_spell(value, depth + 1)}[{key!r}]"
        case ast.Subscript(value=value, slice=index):
            return f"{_spell(value, depth + 1)}[{_spell(index, depth + 1)}]"
        case ast.Call(func=function):
            return f"{_spell(function, depth + 1)}()"
    return "…"


def _names_lock(loop: ast.stmt) -> bool:
    words = (getattr(node, field, "") for node in ast.walk(loop) for field in ("id", "attr", "value"))
    return any(isinstance(word, str) and _LOCK.search(word) for word in words)


def _is_open_ended(loop: ast.While | ast.For | ast.AsyncFor) -> bool:
    if not isinstance(loop, ast.While) and not (
        isinstance(loop.iter, ast.Call) and _spell(loop.iter.func).rpartition(".")[2] in _ENDLESS
    ):
        return False
    tests = [loop.test] if isinstance(loop, ast.While) else []
    counters = set()
    for statement in _statements_under(loop.body):
        if isinstance(statement, ast.AugAssign):
            counters.add(_spell(statement.target))
        elif isinstance(statement, ast.Assert) or (
            isinstance(statement, ast.If)
            and any(isinstance(inner, ast.Break | ast.Return | ast.Raise) for inner in statement.body)
        ):
            tests.append(statement.test)
    compared = {
        _spell(node)
        for test in tests
        for comparison in ast.walk(test)
        if isinstance(comparison, ast.Compare)
        for node in ast.walk(comparison)
        if isinstance(node, ast.Name | ast.Attribute)
    }
    return not (compared & counters or any(_CLOCK.search(name) for name in compared))
