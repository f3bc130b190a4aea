"""The process's event log. It is opened for each line, so the job may close any descriptor it likes."""

from __future__ import annotations

import os
from os import close, write
from os import open as open_fd
from time import monotonic

from .. import protocol

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_CONTROLS = {code: f"\\u{code:04x}" for code in range(32)}
_KEPT_PER_KIND = 128
# Past a burst, a kind of event is recorded at a rate that costs the job under 1% of a core.
_BURST, _PER_SECOND = 1000.0, 50.0


class _Log:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self.size = 0
        self.limit = protocol.LOG_BYTES
        # Lines by kind, group and key.
        self.kept: dict[str, dict[object, dict[object, bytes]]] = {}
        self.allowances: dict[str, tuple[float, float]] = {}
        self.rewriting: dict[str, object] = {}


_log = _Log(None)
_inherited: list[_Log] = []
# The same few frames make up most of a log.
_encoded_frames: dict[object, str] = {}


def begin(path: str | None) -> None:
    """Start an empty log. Without a path nothing is recorded."""
    global _log
    _log = _Log(path)


def keep_inherited() -> None:
    """Keep the parent's log in a forked child. Freeing it would make the kernel copy each page that holds a line."""
    _inherited.append(_log)


def path() -> str | None:
    """Return the log's path, or None while no supervisor listens."""
    return _log.path


def admits(kind: str) -> bool:
    """Return whether an event that a job could cause at any rate is worth describing now."""
    if _log.path is None:
        return False
    now = monotonic()
    allowance, since = _log.allowances.get(kind, (_BURST, now))
    allowance = min(_BURST, allowance + (now - since) * _PER_SECOND)
    _log.allowances[kind] = (allowance - (allowance >= 1), now)
    return allowance >= 1


def record(kind: str, fields: dict[str, object], key: object = "", group: object = None) -> bool:
    """Append an event, and return whether it was written.

    When a kind has too many, its largest group loses its oldest, so that what repeats cannot push out what is rare.
    """
    log = _log
    if log.path is None:
        return False
    line = encode(kind, key, fields)
    groups = log.kept.setdefault(kind, {})
    groups.setdefault(group, {})[key] = line
    if sum(map(len, list(groups.values()))) > _KEPT_PER_KIND:
        crowded, lines = max(list(groups.items()), key=lambda item: len(item[1]))
        forget(kind, next(iter(list(lines)), None), crowded)
    try:
        log.size += _append(log.path, line)
        if log.size > log.limit and log.rewriting.setdefault("by", line) is line:
            _rewrite(log, log.path)
    except OSError:
        # The line is still kept, and goes out with the next one that can be written.
        log.limit = 0
        return False
    return True


def forget(kind: str, key: object, group: object = None) -> None:
    """Leave an event out when the log is next rewritten."""
    groups = _log.kept.get(kind, {})
    lines = groups.get(group, {})
    lines.pop(key, None)
    if not lines:
        groups.pop(group, None)


def encode(kind: str, key: object, fields: dict[str, object]) -> bytes:
    """Return an event's line. It starts with a line break, which ends any line that a full disk cut short."""
    return f"\n{_json((kind, str(key), fields))}".encode("utf-8", "replace")


def _json(value: object) -> str:
    if isinstance(value, str):
        text = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{text if text.isprintable() else text.translate(_CONTROLS)}"'
    if type(value) is tuple and len(value) == 3 and type(value[0]) is type(value[2]) is str and type(value[1]) is int:
        return _encoded_frames.get(value) or _encode_frame(value)
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_json, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join([f"{_json(name)}:{_json(item)}" for name, item in value.items()]) + "}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return repr(value) if type(value) in (int, float) else "null"


def _encode_frame(frame: tuple[str, int, str]) -> str:
    if len(_encoded_frames) > 1024:
        _encoded_frames.clear()
    text = _encoded_frames[frame] = f"[{_json(frame[0])},{frame[1]},{_json(frame[2])}]"
    return text


def _append(file: str, data: bytes) -> int:
    fd = open_fd(file, _APPEND, 0o600)
    try:
        return write(fd, data)
    finally:
        close(fd)


def _kept_lines(log: _Log) -> list[bytes]:
    return [
        line for groups in list(log.kept.values()) for lines in list(groups.values()) for line in list(lines.values())
    ]


def _rewrite(log: _Log, file: str) -> None:
    draft = file + ".new"
    try:
        lines = _kept_lines(log)
        data = b"".join(lines)
        if _append(draft, data) < len(data):
            os.unlink(draft)
            return
        os.replace(draft, file)
        log.size, log.limit = len(data), max(protocol.LOG_BYTES, 2 * len(data))
        # Other threads may have appended to the file that was just replaced.
        written = set(lines)
        _append(file, b"".join([line for line in _kept_lines(log) if line not in written]))
    finally:
        log.rewriting.clear()
