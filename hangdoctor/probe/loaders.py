"""DataLoaders: the batches that each thread asks for and gets."""

from __future__ import annotations

from . import counters
from .layout import ASKED, BATCHES
from .patching import hide_frame, observe, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Function, Patches


def _wrap_next(original: Function) -> Function:
    def next_batch(iterator: Any) -> Any:
        try:
            slot = counters.local.slot or counters.claim_slot()
            slot[ASKED] += 1
            batch = original(iterator)
            slot[BATCHES] += 1
            return batch
        except BaseException as error:
            hide_frame(error)
            raise

    return next_batch


def _ask(_: object) -> None:
    # Starting the workers is already a wait for the first batch.
    (counters.local.slot or counters.claim_slot())[ASKED] += 1


def _watch_loaders(module: Any) -> None:
    replace(module._BaseDataLoaderIter, "__next__", _wrap_next)
    observe(module.DataLoader, "__iter__", before=_ask)


PATCHES: Patches = {"torch.utils.data.dataloader": _watch_loaders}
