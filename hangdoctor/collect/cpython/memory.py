"""Reads another process's memory through procfs, which neither pauses nor wakes it."""

from __future__ import annotations

import bisect
import os
import re
import struct
import sys
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

_PYTHON = re.compile(r"/(?:lib)?python(3)\.(\d+)(t?)(?:\.so[.\d]*)?$|\.cpython-(3)(\d+)(t?)-", re.MULTILINE)
_SEMAPHORE = re.compile(r"^([0-9a-f]+)-\S+ \S+ \S+ \S+ (\d+) +/dev/shm/sem\.", re.MULTILINE)


class Unreadable(Exception):
    """The memory is refused, gone, or not what it should be. The evidence then drops out."""


class Mapping(NamedTuple):
    start: int
    end: int
    path: str


class Memory:
    """One process's address space. Close it after a sample. Outside Linux it is empty."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._fd: int | None = None
        self.refused = False
        try:
            if sys.platform == "linux":
                self._fd = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        except OSError as error:
            self.refused = isinstance(error, PermissionError)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def read(self, address: int, size: int) -> bytes:
        if self._fd is None or not 0 <= size <= 1 << 22:
            raise Unreadable
        try:
            return os.pread(self._fd, size, address)
        except (OSError, OverflowError):
            raise Unreadable from None

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        try:
            return struct.unpack(layout, self.read(address, struct.calcsize(layout)))
        except struct.error:
            raise Unreadable from None

    def word(self, address: int) -> int:
        if len(data := self.read(address, 8)) < 8:
            raise Unreadable
        return int.from_bytes(data, sys.byteorder)

    def c_string(self, address: int, limit: int = 128) -> str:
        return self.read(address, limit).partition(b"\0")[0].decode(errors="replace")

    def mapping(self, address: int) -> str:
        """Return the file mapped at an address. The anonymous pages right after a file are its variables."""
        position = bisect.bisect_right(self._lines, address, key=lambda line: _mapping(line).start) - 1
        if position < 0 or address >= (found := _mapping(self._lines[position])).end:
            return ""
        before = _mapping(self._lines[position - 1])
        return found.path or (before.path if before.end == found.start else "")

    def semaphores(self) -> dict[int, int]:
        """Return the inode of each shared semaphore by its address."""
        return {int(start, 16): int(inode) for start, inode in _SEMAPHORE.findall(self._maps)}

    def python_version(self) -> str:
        """Return the version of the interpreter that is mapped, such as 3.11 or 3.14t; empty if there is none."""
        found = _PYTHON.search(self._maps)
        return "{}.{}{}".format(*(part for part in found.groups() if part is not None)) if found else ""

    def has_python(self) -> bool:
        # The interpreter is usually among the first lines, and the kernel takes a millisecond to write them all.
        with suppress(OSError), open(f"/proc/{self._pid}/maps", "rb") as file:
            return any(b"python" in line for line in file)
        return False

    @cached_property
    def _maps(self) -> str:
        if sys.platform != "linux":
            return ""
        try:
            with open(f"/proc/{self._pid}/maps", errors="replace", newline="\n") as file:
                return file.read()
        except OSError:
            return ""

    @cached_property
    def _lines(self) -> list[str]:
        return self._maps.split("\n")[:-1]


def _mapping(line: str) -> Mapping:
    fields = line.split(None, 5)
    start, _, end = fields[0].partition("-")
    return Mapping(int(start, 16), int(end, 16), fields[5] if len(fields) > 5 else "")
