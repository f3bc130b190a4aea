"""Optimizer steps."""

from __future__ import annotations

from ..protocol import STEPS
from ..runtime import counters
from ..runtime.patching import observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches


def _count_step(*_: object) -> None:
    (counters.local.slot or counters.claim_slot())[STEPS] += 1


# torch.compile traces this in its place, so that counting breaks no graph.
_count_step._torchdynamo_inline = lambda *_: None  # type: ignore[attr-defined]


def _watch_optimizers(module: Any) -> None:
    if hasattr(module, "register_optimizer_step_post_hook"):
        module.register_optimizer_step_post_hook(_count_step)
        return
    watched: list[object] = []

    # Before torch 2.0 there are no hooks. This is where torch wraps each class's `step` for its profiler.
    def watch_class(_: object, optimizer: object) -> None:
        if type(optimizer).step not in watched:  # type: ignore[attr-defined]
            observe(type(optimizer), "step", after=_count_step)
            watched.append(type(optimizer).step)  # type: ignore[attr-defined]

    observe(module.Optimizer, "_hook_for_profile", after=watch_class)


PATCHES: Patches = {"torch.optim.optimizer": _watch_optimizers}
