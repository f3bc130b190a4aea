"""Regular expressions that are compiled when first used. Every run imports them, and most never meet a secret."""

from __future__ import annotations

import re
from typing import cast


class _Lazy:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        method = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, method)
        return method


def lazy(source: str, flags: int = 0) -> re.Pattern[str]:
    """Return an object with the methods of the compiled expression."""
    return cast("re.Pattern[str]", _Lazy(source, flags))
