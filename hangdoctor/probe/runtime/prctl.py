"""Linux's prctl, without `ctypes`, which takes several times as long to import as its C part."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IS_LINUX = sys.platform == "linux"
_loaded: list[Any] = []


def load() -> None:
    """Make `prctl` work. It imports, so only the job's own threads call it."""
    if _IS_LINUX and not _loaded:
        module: Any = __import__("_ctypes")
        _loaded[:] = module.call_function, module.dlsym(module.dlopen(None), "prctl")


def prctl(option: int, argument: int | bytes) -> None:
    """Set an option of this process or thread, if `load` has succeeded."""
    if _loaded:
        call, address = _loaded
        call(address, (option, argument, 0, 0, 0))
