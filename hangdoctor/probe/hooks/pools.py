"""Results of executors and pools. A task's exception is kept in its future, where nobody may ever look."""

from __future__ import annotations

from sys import exc_info

from ..protocol import ITEMS
from ..runtime import counters
from ..runtime.patching import in_both_multiprocessings, observe
from . import exceptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches


def _count_result(*_: object) -> None:
    (counters.local.slot or counters.claim_slot())[ITEMS] += 1


def _record_exception(_: object, error: object) -> None:
    if isinstance(error, BaseException):
        exceptions.record("task", error)


def _pool_delivers(result: object, _: int, outcome: tuple[bool, object]) -> None:
    succeeded, value = outcome
    if succeeded:
        _count_result()
    else:
        _record_exception(result, value)


def _record_shortage(*_: object) -> None:
    # A DataLoader worker passes its error on as text, and only here is the size of the batch that found no room known.
    error = exc_info()[1]
    if type(error) is RuntimeError and any(type(arg) is str and "</torch_" in arg for arg in error.args):
        exceptions.record("log", error)


def _watch_futures(module: Any) -> None:
    observe(module.Future, "set_result", before=_count_result)
    observe(module.Future, "set_exception", before=_record_exception)


def _watch_pool(module: Any) -> None:
    for owner in (module.ApplyResult, module.MapResult, module.IMapIterator, module.IMapUnorderedIterator):
        observe(owner, "_set", before=_pool_delivers)


PATCHES: Patches = in_both_multiprocessings(
    {
        "concurrent.futures._base": _watch_futures,
        "multiprocessing.pool": _watch_pool,
        "torch._utils": lambda module: observe(module.ExceptionWrapper, "__init__", before=_record_shortage),
    }
)
