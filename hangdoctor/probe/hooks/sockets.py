"""Connections that a server accepts. Each is a request served, and so counts as an item."""

from __future__ import annotations

from sys import _getframe

from ..protocol import ITEMS
from ..runtime import counters
from ..runtime.patching import hide_frame, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Function, Patches

# multiprocessing connects for each tensor that it hands over, and for each thread that uses a Manager.
_PLUMBING = ("multiprocessing.connection", "multiprocess.connection")


def _wrap_accept(original: Function) -> Function:
    # This runs for every tensor of a batch, so it is one flat function.
    def accept(self: object) -> Any:
        try:
            result = original(self)
            caller = _getframe().f_back
            if not (caller and caller.f_globals.get("__name__") in _PLUMBING):
                (counters.local.slot or counters.claim_slot())[ITEMS] += 1
            return result
        except BaseException as error:
            hide_frame(error)
            raise

    return accept


PATCHES: Patches = {"socket": lambda module: replace(module.socket, "accept", _wrap_accept)}
