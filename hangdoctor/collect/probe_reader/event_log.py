"""Reads the event log that the probe keeps for one process."""

from __future__ import annotations

import marshal
import posixpath
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from hangdoctor.libraries.paths import is_library_file
from hangdoctor.model.frames import Frame
from hangdoctor.probe import protocol
from hangdoctor.redact import mask_message, printable

Event = TypeVar("Event")

# What marshal raises for damaged data, and what comes of data that has another shape.
DAMAGE = (AttributeError, EOFError, KeyError, MemoryError, TypeError, ValueError, msgspec.MsgspecError)
_ABSOLUTE = re.compile(r"[/<]|[A-Za-z]:/")
_STACKS = ("frames", "started_from")
# A job may name a thread or a process after the address that it fetches.
_NAMES = ("name", "thread_name")
_masked = lru_cache(maxsize=1024)(mask_message)


class ProbeLog:
    """A log's events. Each is unpacked only when asked for, since most logs are of workers that nobody asks about."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)
        self._kinds: dict[str, dict[str, bytes]] | None = None

    def keyed(self, kind: str, shape: type[Event]) -> dict[str, Event]:
        """Return the events of a kind by their keys. One that is damaged or has another shape is left out."""
        cwd, events = "", {}
        with suppress(*DAMAGE):
            cwd = plain(self._entries("start")[""])["cwd"]
        for key, packed in self._entries(kind).items():
            with suppress(*DAMAGE):
                events[key] = msgspec.convert(_cleaned(plain(packed), cwd), shape)
        return events

    def all(self, kind: str, shape: type[Event]) -> tuple[Event, ...]:
        """Return the events of a kind. Stacks named `frames` or `started_from` become tuples of Frame."""
        return tuple(self.keyed(kind, shape).values())

    def one(self, kind: str, shape: type[Event]) -> Event | None:
        """Return the latest event of a kind that has no key."""
        return self.keyed(kind, shape).get("")

    def _entries(self, kind: str) -> dict[str, bytes]:
        if self._kinds is None:
            kinds: dict[str, dict[str, bytes]] = {}
            with suppress(*DAMAGE):
                for name, key, _, packed in protocol.entries(self._data):
                    kinds.setdefault(name, {})[key] = packed
            self._kinds, self._data = kinds, b""
        return self._kinds.get(kind, {})


def plain(packed: bytes) -> Any:
    """Return what the probe marshalled, with text that can be saved. Raises one of DAMAGE."""
    value = marshal.loads(packed)
    # Each lone surrogate, as a file name may have, is written with this byte first.
    return _printable(value) if b"\xed" in packed else value


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_printable(name): _printable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


def _cleaned(fields: dict[str, Any], cwd: str) -> dict[str, Any]:
    for name in _STACKS:
        if name in fields:
            fields[name] = [_frame(file, line, function, cwd) for file, line, function in fields[name]]
    for name in _NAMES:
        if name in fields:
            fields[name] = _masked(fields[name])
    if fields.get("circumstances"):
        _cleaned(fields["circumstances"], cwd)
    for scope in (fields.get("scope"), *fields.get("scopes", ())):
        # A failure's `scope` is a word.
        if isinstance(scope, dict):
            scope["file"] = _absolute(scope["file"], cwd)
    for thread in (*fields.get("left_behind", ()), *fields.get("native_threads", ())):
        _cleaned(thread, cwd)
    return fields


def _frame(file: str, line: int, function: str, cwd: str) -> Frame:
    file = _absolute(file, cwd)
    # By the path alone. `Sources.annotated` corrects this for the user's installed packages.
    return Frame(function=str(function), file=file, line=int(line), user=not is_library_file(file))


def _absolute(file: str, cwd: str) -> str:
    file = file.replace("\\", "/")
    if not _ABSOLUTE.match(file):
        file = posixpath.join(cwd.replace("\\", "/"), file)
    return posixpath.normpath(file) if "/." in file else file
