"""Reads the event log that the probe keeps for one process."""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from hangdoctor.libraries.paths import is_library_file
from hangdoctor.model.frames import Frame
from hangdoctor.redact import mask_message

Event = TypeVar("Event")

_LINE = msgspec.json.Decoder(tuple[str, str, msgspec.Raw])
_ABSOLUTE = re.compile(r"[/<]|[A-Za-z]:/")
_STACKS = ("frames", "started_from")
# A job may name a thread or a process after the address that it fetches.
_NAMES = ("name", "thread_name")
_masked = lru_cache(maxsize=1024)(mask_message)


class ProbeLog:
    """A log's events. It keeps only the bytes, since most logs are of ended workers that nobody asks about."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def keyed(self, kind: str, shape: type[Event]) -> dict[str, Event]:
        """Return the events of a kind by their keys. A line that is cut short or has another shape is left out."""
        start = self._lines("start").get("")
        cwd = _fields(start).get("cwd", "") if start else ""
        events = {}
        for key, raw in self._lines(kind).items():
            try:
                events[key] = msgspec.convert(_cleaned(_fields(raw), cwd), shape)
            except (msgspec.MsgspecError, AttributeError, TypeError, ValueError):
                continue
        return events

    def all(self, kind: str, shape: type[Event]) -> tuple[Event, ...]:
        """Return the events of a kind. Stacks named `frames` or `started_from` become tuples of Frame."""
        return tuple(self.keyed(kind, shape).values())

    def one(self, kind: str, shape: type[Event]) -> Event | None:
        """Return the latest event of a kind that has no key."""
        return self.keyed(kind, shape).get("")

    def _lines(self, kind: str) -> dict[str, msgspec.Raw]:
        lines = {}
        for match in re.finditer(rb'\n(\["%s",.*)' % re.escape(kind.encode()), self._data):
            try:
                _, key, raw = _LINE.decode(match[1])
            except (msgspec.MsgspecError, ValueError):
                continue
            lines[key] = raw
        return lines


def _fields(raw: msgspec.Raw) -> dict[str, Any]:
    try:
        return msgspec.json.decode(raw, type=dict[str, Any])
    except (msgspec.MsgspecError, ValueError):
        return {}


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
    for thread in fields.get("left_behind", ()):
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
