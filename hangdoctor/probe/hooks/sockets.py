"""Connections that a server accepts. Each is a request served, and so counts as an item."""

from __future__ import annotations

from ..protocol import ITEMS
from ..runtime import counters, stacks
from ..runtime.patching import observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..runtime.patching import Patches


def _count_connection(*_: object) -> None:
    caller = stacks.caller()
    # multiprocessing connects for each tensor that it hands over, and for each thread that uses a Manager.
    if not (caller and caller.f_globals.get("__name__") in ("multiprocessing.connection", "multiprocess.connection")):
        (counters.local.slot or counters.claim_slot())[ITEMS] += 1


PATCHES: Patches = {"socket": lambda module: observe(module.socket, "accept", after=_count_connection)}
