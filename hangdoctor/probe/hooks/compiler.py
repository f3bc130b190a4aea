"""Keeps the probe out of what torch.compile compiles."""

from __future__ import annotations

from ..protocol import PROBE_FOLDER
from ..runtime import stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches

_FUNCTION = type(lambda: None)
_CODE = type((lambda: None).__code__)


def patches(own_modules: dict[str, object]) -> Patches:
    """Under a compiled function, Dynamo takes any frame outside torch and the standard library for the user's."""
    return {
        "torch._dynamo.eval_frame": lambda eval_frame: _skip_all(own_modules, eval_frame),
        "torch._dynamo.trace_rules": _never_inline,
        # Before torch 2.3.
        "torch._dynamo.skipfiles": _never_inline,
    }


def _never_inline(rules: Any) -> None:
    rules.SKIP_DIRS.append(PROBE_FOLDER)
    rules._recompile_re()


def _skip_all(own_modules: dict[str, object], eval_frame: Any) -> None:
    pending: list[Any] = [value for module in own_modules.values() for value in vars(module).values()]
    while pending:
        value = pending.pop()
        if isinstance(value, type) and value.__module__ in own_modules:
            pending += vars(value).values()
        elif isinstance(value, (classmethod, staticmethod)):
            pending.append(value.__func__)
        elif isinstance(value, _FUNCTION):
            pending.append(value.__code__)
        elif isinstance(value, _CODE) and stacks.is_own(value):
            eval_frame.skip_code(value)
            pending += value.co_consts
