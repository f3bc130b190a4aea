"""Stack frames, and what the source code says about them."""

from __future__ import annotations

import re
from functools import lru_cache

from hangdoctor.model.base import Record

# Installed packages and the standard library, in Linux, macOS and Windows layouts.
_LIBRARY = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/(python|pypy)\d[\d.]*t?/|^<frozen |^<(string|built-in|unknown)>$"
    r"|(?i:^[a-z]:/(.*/)?(python[\d.-]*|\w*conda\d?|miniforge\d?|envs/[^/]+)/lib/)|/Lib/|/bin/(torchrun|pytest|accelerate)$"
    r"|/hangdoctor/(integrations/|__init__\.py$)"
)


class Value(Record, frozen=True):
    """An object that a frame refers to. Only identity and a few named fields are kept, never contents."""

    address: int
    # The nearest class that the analysis knows, such as Queue, else the object's own.
    type: str = ""
    number: int | None = None
    text: str | None = None
    fields: dict[str, int | str | tuple[int, ...]] = {}


class Call(Record, frozen=True):
    """`receiver.method(...)` in the source. A `with receiver:` is the method `__enter__`."""

    receiver: str
    method: str
    line: int
    function: str = ""


class Loop(Record, frozen=True):
    """A loop around a frame's line."""

    line: int
    # A `while` that no clock or counter bounds, or a `for` over an endless iterator.
    open_ended: bool = False
    calls: tuple[Call, ...] = ()
    # Whether a name or a string in it speaks of a lock, which tells a wait for a lock file from one for any file.
    names_lock: bool = False


class Frame(Record, frozen=True):
    """One call on a stack."""

    function: str
    # With forward slashes. For a native frame, the library.
    file: str
    line: int = 0
    user: bool = False
    native: bool = False
    source: str = ""
    # The calls of this statement, the locks that it runs under, and the loops around it, innermost first.
    calls: tuple[Call, ...] = ()
    holds: tuple[Call, ...] = ()
    loops: tuple[Loop, ...] = ()
    # By the expression that names them, such as `self.lock`.
    values: dict[str, Value] = {}


class SourceFile(Record, frozen=True):
    """The parts of one of the user's files that a report may need after the file is gone."""

    lines: dict[int, str] = {}
    # Its calls that lock, feed, signal, start or end something.
    calls: tuple[Call, ...] = ()


@lru_cache(maxsize=4096)
def is_user_file(path: str) -> bool:
    """Return whether a full path, with forward slashes, is outside the standard library and installed packages."""
    return not _LIBRARY.search(path)
