"""Optimizer steps."""

from __future__ import annotations

from . import counters
from .layout import STEPS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .patching import Patches


def _count_step(optimizer: object, args: object, kwargs: object) -> None:
    (counters.local.slot or counters.claim_slot())[STEPS] += 1


PATCHES: Patches = {"torch.optim.optimizer": lambda module: module.register_optimizer_step_post_hook(_count_step)}
