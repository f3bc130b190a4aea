"""The variables of a call that will be gone by the time of a hang. Only addresses are kept, so nothing lives longer."""

from __future__ import annotations

from ..introspect import frame_locals
from . import stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, TracebackType
    from typing import Any

_MAX_VARIABLES = 24
_MAX_FRAMES = 4
_MAX_WRAPPERS = 4
_OPTIMIZED = 0x1


def of_target(runner: Any) -> dict[str, object] | None:
    """Return the scope in which the function of a Thread or Process starts."""
    target, arguments, named = runner._target, runner._args, runner._kwargs
    if target is None:
        target, arguments, named = type(runner).run, (runner,), {}
    if type(arguments) not in (tuple, list) or type(named) is not dict:
        return None
    for _ in range(_MAX_WRAPPERS):
        if type(target).__name__ == "partial":
            target, arguments, named = target.func, (*target.args, *arguments), {**target.keywords, **named}
        elif type(target).__name__ == "method":
            target, arguments = target.__func__, (target.__self__, *arguments)
        elif type(target).__name__ != "function":
            return None
        elif hasattr(target, "__wrapped__"):
            target = target.__wrapped__
        else:
            break
    code = target.__code__
    variables = dict(zip(code.co_varnames[: code.co_argcount], arguments))
    variables.update(zip(code.co_freevars, target.__closure__ or ()))
    return _scope(code, target.__globals__, {**variables, **named})


def of_traceback(entry: TracebackType | None) -> list[dict[str, object]]:
    """Return the scopes of the user's innermost functions that an exception has left."""
    frames = []
    # The first frame caught the exception and may run on. Reading its variables would keep them alive.
    entry = entry.tb_next if entry else None
    while entry:
        code = entry.tb_frame.f_code
        if code.co_flags & _OPTIMIZED and not stacks.is_library(code.co_filename) and not stacks.is_own(code):
            frames.append(entry.tb_frame)
        entry = entry.tb_next
    return [_scope(frame.f_code, frame.f_globals, frame_locals.of_stack([frame])[0]) for frame in frames[-_MAX_FRAMES:]]


def _scope(code: CodeType, namespace: object, variables: dict[str, object]) -> dict[str, object]:
    addresses = {str(name): id(value) for name, value in list(variables.items())[:_MAX_VARIABLES]}
    return {
        "file": code.co_filename,
        "first_line": code.co_firstlineno,
        "globals": id(namespace),
        "variables": addresses,
    }
