"""How a watched process and its sidecar talk: through shared memory, so neither waits for the other."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import zlib
from typing import Any, Literal, NamedTuple

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.probe.protocol import REGION_BYTES

# Where each part begins and ends. The first byte is the channel's own. Sources take the rest.
_CLOSED_AT = 1
_TASK, _JOB, _NOTICE = (8, 16 << 10), (16 << 10, 256 << 10), (256 << 10, 1 << 20)
_SOURCES = (1 << 20, REGION_BYTES)
# A character takes up to twelve bytes in JSON.
_NOTICE_LIMIT = 60_000
_LABEL_LIMIT = 500
_CHECKSUM_BYTES = 8

# What the sidecar does about a hang:
#   report     prints it
#   kill       prints it and ends the process tree
#   relay      leaves a notice, and writes a byte to its stdout
#   interrupt  leaves a notice and signals the process, which fails the task; failing that, as `kill`
#   exit       prints it, ends the descendants and signals the process, which exits; failing that, as `kill`
Response = Literal["report", "kill", "relay", "interrupt", "exit"]


class Task(NamedTuple):
    """What the watched process is doing: a phase of a test, a cell, a block."""

    serial: int
    label: str
    response: Response
    stall_s: float | None
    busy_s: float | None
    # Processes started after this descendants.Mark are the task's own.
    since: tuple[float, int]
    # Whether the process has acted on this task's notice.
    acknowledged: bool = False


class Notice(NamedTuple):
    """A message from the sidecar about a task, such as the report on its hang."""

    serial: int
    # One line that names the cause.
    title: str
    text: str


class Mailbox:
    """Posting takes no system call, and neither a mocked `open` nor a cleaner of temporary files can break it."""

    def __init__(self, channel: Channel, is_sidecar: bool = False) -> None:
        """Raises OSError."""
        if channel.memory:
            self._memory = mmap.mmap(channel.memory.fd, REGION_BYTES)
        else:
            assert channel.folder
            path = os.path.join(channel.folder.path, "mailbox")
            with open(path, "r+b" if is_sidecar else "w+b") as file:
                file.write(bytes(0 if is_sidecar else REGION_BYTES))
                file.flush()
                self._memory = mmap.mmap(file.fileno(), REGION_BYTES)
            with contextlib.suppress(OSError):
                if is_sidecar:
                    os.unlink(path)
        # Where the next source is written or read, and how often the writer has started over.
        self._source_at, self._round = _SOURCES[0], 0

    def post_job(self, job: dict[str, object]) -> None:
        """Say which process is watched, and how."""
        self._write(*_JOB, job)

    def job(self) -> Any:
        return self._read(*_JOB)[0]

    def post(self, task: Task | None) -> None:
        """Say what runs now. With None, nothing is watched."""
        self._write(*_TASK, task and task._replace(label=task.label[:_LABEL_LIMIT]))

    def task(self) -> Task | None:
        """Return what runs now. A task that is half written counts as none."""
        fields = self._read(*_TASK)[0]
        return Task(*fields) if fields else None

    def leave(self, notice: Notice) -> None:
        if not self._write(*_NOTICE, notice):
            self._write(
                *_NOTICE, notice._replace(text=f"{notice.text[:_NOTICE_LIMIT]}\n[the rest is in the saved run]\n")
            )

    def take_notice(self) -> Notice | None:
        """Return the latest notice, once."""
        if not (fields := self._read(*_NOTICE)[0]):
            return None
        self._write(*_NOTICE, None)
        return Notice(*fields)

    def add_source(self, file: str, shown_as: str, text: str) -> None:
        """Hand over code that is in no file, such as a cell. When the room is used up, the oldest is overwritten."""
        end = self._write(self._source_at, _SOURCES[1], [self._round, file, shown_as, text])
        if not end and (end := self._write(*_SOURCES, [self._round + 1, file, shown_as, text])):
            self._round += 1
        self._source_at = end or self._source_at

    def new_sources(self) -> list[list[str]]:
        """Return what `add_source` was given since the previous call."""
        found: list[list[str]] = []
        while True:
            fields, end = self._read(self._source_at, _SOURCES[1])
            if not fields or fields[0] != self._round:
                fields, end = self._read(*_SOURCES)
                if not fields or fields[0] <= self._round:
                    return found
            self._round, self._source_at = fields[0], end
            found.append(fields[1:])

    @property
    def is_closed(self) -> bool:
        """Whether the watched process has closed its end."""
        return bool(self._memory[_CLOSED_AT])

    def close(self) -> None:
        self._memory[_CLOSED_AT] = 1
        self._memory.close()

    def _write(self, at: int, limit: int, value: object) -> int:
        """Return where the line ends, or 0 if there is no room for it."""
        body = _encode(value).encode()
        line = _checksum(body) + body + b"\n"
        if at + len(line) > limit:
            return 0
        self._memory[at : at + len(line)] = line
        return at + len(line)

    def _read(self, at: int, limit: int) -> tuple[Any, int]:
        """Return a line's value, or None unless it is whole, and where it ends."""
        end = self._memory.find(b"\n", at, limit) if at < limit and self._memory[at] else -1
        line = self._memory[at : max(at, end)]
        checksum, body = line[:_CHECKSUM_BYTES], line[_CHECKSUM_BYTES:]
        return _decode(body.decode()) if checksum == _checksum(body) else None, end + 1


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


# Bound now, since a test may mock `json.dumps` and `json.loads`.
_encode, _decode = json.JSONEncoder().encode, json.JSONDecoder().decode
