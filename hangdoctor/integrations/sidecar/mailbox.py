"""How a watched process and its sidecar talk: through files in the channel's folder, so neither waits for the other."""

from __future__ import annotations

import json
import mmap
import os
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

_TASK_BYTES = 16384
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
    """The current task is in shared memory: posting one takes no system call, and a mocked `open` cannot break it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with open(folder / "task", "a+b") as file:
            file.write(bytes(_TASK_BYTES - file.tell()))
            file.flush()
            self._memory = mmap.mmap(file.fileno(), _TASK_BYTES)

    def post(self, task: Task | None) -> None:
        """Say what runs now. With None, nothing is watched."""
        body = _encode(task and task._replace(label=task.label[:_LABEL_LIMIT])).encode()
        line = _checksum(body) + body + b"\n"
        self._memory[: len(line)] = line

    def task(self) -> Task | None:
        """Return what runs now. A task that is half written counts as none."""
        line = self._memory[: max(0, self._memory.find(b"\n", 0))]
        checksum, body = line[:_CHECKSUM_BYTES], line[_CHECKSUM_BYTES:]
        fields = json.loads(body) if checksum == _checksum(body) else None
        return Task(*fields) if fields else None

    def leave(self, notice: Notice) -> None:
        draft = self._folder / "notice.new"
        draft.write_text(_encode(notice))
        draft.replace(self._folder / "notice")

    def take_notice(self) -> Notice | None:
        """Return the latest notice, once."""
        taken = os.path.join(self._folder, "notice.taken")
        try:
            os.replace(os.path.join(self._folder, "notice"), taken)
            # Not the builtin: the hung test may have mocked it.
            fd = os.open(taken, os.O_RDONLY)
        except OSError:
            return None
        try:
            return Notice(*_decode(os.read(fd, os.fstat(fd).st_size).decode()))
        finally:
            os.close(fd)

    def add_source(self, file: str, shown_as: str, text: str) -> None:
        """Hand over code that is in no file, such as a cell."""
        with open(self._folder / "sources", "a") as sources:
            sources.write(_encode([file, shown_as, text]) + "\n")

    def sources(self, offset: int) -> tuple[list[list[str]], int]:
        """Return what `add_source` was given after an offset, and the next offset."""
        try:
            with open(self._folder / "sources", "rb") as sources:
                sources.seek(offset)
                whole = sources.read().rpartition(b"\n")[0]
        except FileNotFoundError:
            return [], offset
        return [json.loads(line) for line in whole.splitlines()], offset + len(whole) + bool(whole)

    def close(self) -> None:
        self._memory.close()


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


# Bound now, since a test may mock `json.dumps` and `json.loads`.
_encode, _decode = json.JSONEncoder().encode, json.JSONDecoder().decode
