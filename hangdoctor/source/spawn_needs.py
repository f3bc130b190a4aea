"""What a script's text says against starting its children with spawn, which imports it afresh in each."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hangdoctor.libraries.calls import CHANGES_CONTAINER
from hangdoctor.libraries.frames import function_of, is_third_party
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import SpawnObstacle
from hangdoctor.source.cache import Sources
from hangdoctor.source.program import Code, Program, Statement
from hangdoctor.source.syntax import Function, child_statements, covers, own_calls, own_expressions, statements_of

# A function that is passed under one of these names runs in each child.
_INITIALISERS = frozenset({"initializer", "worker_init_fn"})
_CHOOSES_START = re.compile(r"(?:mp_?|multiprocessing_)?(?:context|ctx|start_method)")


def script_obstacles(
    program: Program, sources: Sources, forked_from: Sequence[Frame], child: Sequence[Frame]
) -> Iterator[SpawnObstacle]:
    """Yield a missing main guard, or else each global variable of the child's code that spawn would change."""
    script = next((f for f in reversed(forked_from) if f.user and f.function == "<module>"), None)
    if script and not (os.path.isfile(script.file) and script.file.endswith(".py")):
        yield SpawnObstacle("script")
    elif script and not any("__name__" in guard.operands for guard in script.guards):
        yield SpawnObstacle("guard", frame=script)
    else:
        yield from _defined_under_guard(sources, child)
        yield from _globals(program, sources, child)


def start_method_argument(sources: Sources, forked_from: Sequence[Frame]) -> tuple[str, str] | None:
    """Return the library function that the user's line called to start processes, and its parameter for how."""
    called = forked_from[: next((depth for depth, frame in enumerate(forked_from) if frame.user), 0)]
    for frame in [frame for frame in called if is_third_party(frame)][-1:]:
        first_line = sources.frame(frame.function, frame.file, frame.line, True).function_line
        function = sources.function(frame.file, first_line) if first_line else None
        parameters = (*function.args.args, *function.args.kwonlyargs) if isinstance(function, Function) else ()
        for parameter in parameters:
            if _CHOOSES_START.fullmatch(parameter.arg):
                owner = frame.function.rpartition(".")[0] if function_of(frame) == "__init__" else ""
                return owner or function_of(frame), parameter.arg
    return None


def _defined_under_guard(sources: Sources, child: Sequence[Frame]) -> Iterator[SpawnObstacle]:
    for frame in (frame for frame in child if frame.user and frame.function_line and "<" not in frame.function):
        if (module := sources.function(frame.file, 0)) and _is_under_guard(module, frame.line):
            yield SpawnObstacle("pickle", frame.function.partition(".")[0], "under the main guard")


def _is_under_guard(module: ast.AST, line: int) -> bool:
    tests = (part for part in child_statements(module) if isinstance(part, ast.If) and covers(part, line))
    return any("__name__" in ast.dump(part.test) for part in tests)


def _globals(program: Program, sources: Sources, child: Sequence[Frame]) -> Iterator[SpawnObstacle]:
    before = program.so_far()
    keywords = ((s.code.file, k) for s in before for call in own_calls(s.node) for k in call.keywords)
    names = [(file, k.value.id) for file, k in keywords if k.arg in _INITIALISERS and isinstance(k.value, ast.Name)]
    starts = [program.code_of(frame) for frame in child if frame.user]
    in_child = program.reachable([*filter(None, starts), *(code for name in names for code in program.named(*name))])
    set_in_child = {(s.code.file, name) for s in in_child for name in _assigned(s)}
    read = {(s.code.file, name) for s in in_child for name in _read(s)} - set_in_child
    for statement in before:
        for name in _changed(statement):
            is_shared = _is_shared(sources, statement)
            if (statement.code.file, name) in read and (is_shared or not _runs_at_import(statement)):
                read.remove((statement.code.file, name))
                frame = sources.frame("", statement.code.file, statement.node.lineno, False)
                yield SpawnObstacle("global", name, "shared" if is_shared else "", frame)


def _is_shared(sources: Sources, statement: Statement) -> bool:
    origins, value = sources.origins(statement.code.file), getattr(statement.node, "value", None)
    return bool(origins and isinstance(value, ast.Call) and origins.package_of(value) == "multiprocessing")


def _runs_at_import(statement: Statement) -> bool:
    while statement.caller:
        statement = statement.caller
    return isinstance(statement.code.body, ast.Module) and not _is_under_guard(
        statement.code.body, statement.node.lineno
    )


def _read(statement: Statement) -> set[str]:
    names = (node for node in own_expressions(statement.node) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)} - _locals(statement.code)


def _assigned(statement: Statement) -> set[str]:
    names = (node for node in own_expressions(statement.node) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)} - _locals(statement.code)


def _changed(statement: Statement) -> set[str]:
    """Return the global variables that a statement assigns, or whose contents it changes."""
    found = set()
    for node in own_expressions(statement.node):
        match node:
            case (
                ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
            ):
                found.add(name)
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)) if method in CHANGES_CONTAINER:
                found.add(name)
    return found - _locals(statement.code)


@lru_cache(maxsize=128)
def _locals(code: Code) -> set[str]:
    if isinstance(code.body, ast.Module):
        return set()
    statements = statements_of(code.body)
    names = (node for statement in statements for node in own_expressions(statement) if isinstance(node, ast.Name))
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    own |= {node.arg for node in ast.walk(code.body.args) if isinstance(node, ast.arg)}
    return own - {name for statement in statements if isinstance(statement, ast.Global) for name in statement.names}
