"""Reads another process's memory through procfs, which neither pauses nor wakes it."""

from __future__ import annotations

import bisect
import os
import platform
import re
import struct
import sys
from array import array
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from hangdoctor.collect.cpython import libc
from hangdoctor.libraries.native import is_interpreter

_PYTHON = re.compile(r"/(?:lib)?python(3)\.(\d+)(t?)(?:\.so[.\d]*)?$|\.cpython-(3)(\d+)(t?)-", re.MULTILINE)
_WORD = struct.Struct("Q")
# The most mappings that lie between the start of a shared object and its code.
_SEGMENTS = 8
# The start of a 64-bit, little-endian ELF file, and the names of the values of its e_machine.
_ELF_64, _MACHINES = b"\x7fELF\x02\x01", {21: "ppc64le", 62: "x86_64", 183: "aarch64", 243: "riscv64"}


class Unreadable(Exception):
    """The memory is refused, gone, or not what it should be. The evidence then drops out."""


class Mapping(NamedTuple):
    start: int
    end: int
    path: str


class Memory:
    """One process's address space. Close it after a sample. Outside Linux it is empty."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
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
            skipped, rest = _without_leading_padding(layout)
            return rest.unpack(self.read(address + skipped, rest.size))
        except struct.error:
            raise Unreadable from None

    def word(self, address: int) -> int:
        # As `unpack`, without its calls: most reads are of one word.
        if self._fd is None:
            raise Unreadable
        try:
            word: int = _WORD.unpack(os.pread(self._fd, 8, address))[0]
        except (OSError, OverflowError, struct.error):
            raise Unreadable from None
        return word

    def holds(self, ranges: array[int], data: bytes) -> bool:
        """Return whether some ranges, each an address and a length, hold exactly some bytes."""
        return self._fd is not None and libc.gather(self.pid, ranges, len(data)) == data

    def c_string(self, address: int, limit: int = 128) -> str:
        return self.read(address, limit).partition(b"\0")[0].decode(errors="replace")

    def mapping(self, address: int) -> str:
        """Return the file mapped at an address. The anonymous pages right after a file are its variables."""
        position = self._position_of(address)
        if position < 0 or address >= (found := _mapping(self._lines[position])).end:
            return ""
        before = _mapping(self._lines[position - 1])
        return found.path or (before.path if before.end == found.start else "")

    def code_at(self, address: int) -> tuple[str, int]:
        """Return the file whose code is mapped at an address, and where that file's first byte is."""
        position = self._position_of(address)
        if position < 0 or address >= (found := _mapping(self._lines[position])).end:
            raise Unreadable
        if "x" in self._lines[position].split(None, 2)[1] and found.path.startswith("/"):
            for line in reversed(self._lines[max(position - _SEGMENTS, 0) : position + 1]):
                if line.endswith(found.path) and not int(line.split(None, 3)[2], 16):
                    return found.path.removesuffix(" (deleted)"), _mapping(line).start
        raise Unreadable

    def _position_of(self, address: int) -> int:
        return bisect.bisect_right(self._lines, address, key=lambda line: int(line[: line.index("-")], 16)) - 1

    @cached_property
    def semaphores(self) -> dict[int, int]:
        """The inode of each shared semaphore by its address."""
        found = (line.split(None, 5) for line in self._lines if " /dev/shm/sem." in line)
        return {int(fields[0].partition("-")[0], 16): int(fields[4]) for fields in found}

    def interpreter_data(self) -> list[Mapping]:
        """Return the writable parts of the interpreter's program and library."""
        return [_mapping(line) for line in self._lines if " rw-p " in line and is_interpreter(line)]

    def python_version(self) -> str:
        """Return the version of the interpreter that is mapped, such as 3.11 or 3.14t; empty if there is none."""
        found = _PYTHON.search(self._maps)
        return "{}.{}{}".format(*(part for part in found.groups() if part is not None)) if found else ""

    @cached_property
    def architecture(self) -> str:
        """What the interpreter was built for, which may not be the machine's own. That is assumed if it is not seen."""
        if found := _PYTHON.search(self._maps):
            line = self._maps[self._maps.rfind("\n", 0, found.start()) + 1 : found.end()]
            with suppress(Unreadable):
                header = self.read(_mapping(line).start, 20)
                if header.startswith(_ELF_64[:4]):
                    machine = int.from_bytes(header[18:], "little") if header.startswith(_ELF_64) else 0
                    return _MACHINES.get(machine, "another architecture")
        return platform.machine()

    def has_python(self) -> bool:
        # The interpreter is usually among the first lines, and the kernel takes a millisecond to write them all.
        with suppress(OSError), open(f"/proc/{self.pid}/maps", "rb") as file:
            return any(b"python" in line for line in file)
        return False

    @cached_property
    def _maps(self) -> str:
        if sys.platform != "linux":
            return ""
        try:
            with open(f"/proc/{self.pid}/maps", errors="replace", newline="\n") as file:
                return file.read()
        except OSError:
            return ""

    @cached_property
    def _lines(self) -> list[str]:
        return self._maps.split("\n")[:-1]


@lru_cache(maxsize=256)
def _without_leading_padding(layout: str) -> tuple[int, struct.Struct]:
    """An object starts with its count of references, in which otherwise equal processes differ."""
    padding = re.match(r"(\d+)x", layout)
    words, rest = divmod(int(padding[1]), 8) if padding else (0, 0)
    return 8 * words, struct.Struct(f"{rest}x{layout[padding.end() :]}" if padding else layout)


def _mapping(line: str) -> Mapping:
    fields = line.split(None, 5)
    start, _, end = fields[0].partition("-")
    return Mapping(int(start, 16), int(end, 16), fields[5] if len(fields) > 5 else "")
