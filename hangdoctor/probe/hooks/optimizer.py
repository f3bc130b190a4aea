"""Optimizer steps, and keeping the probe out of what torch.compile compiles."""

from __future__ import annotations

import sys

from ..protocol import STEPS
from ..runtime import counters, stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches

_PROBE_PREFIX = __name__.rpartition(".hooks.")[0] + "."


def _count_step(optimizer: object, args: object, kwargs: object) -> None:
    (counters.local.slot or counters.claim_slot())[STEPS] += 1


def _hide_from_compiler(eval_frame: Any) -> None:
    # Under a compiled function, Dynamo takes any frame outside torch and the standard library for the user's.
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(_PROBE_PREFIX)]
    pending: list[Any] = [value for module in modules for value in list(vars(module).values())]
    while pending:
        value = pending.pop()
        if isinstance(value, type) and value.__module__.startswith(_PROBE_PREFIX):
            pending += vars(value).values()
        elif isinstance(value, (classmethod, staticmethod)):
            pending.append(value.__func__)
        elif isinstance(value, type(_count_step)):
            pending.append(value.__code__)
        elif isinstance(value, type(_count_step.__code__)) and stacks.is_own(value):
            eval_frame.skip_code(value)
            pending += value.co_consts


PATCHES: Patches = {
    "torch._dynamo.eval_frame": _hide_from_compiler,
    "torch.optim.optimizer": lambda module: module.register_optimizer_step_post_hook(_count_step),
}
