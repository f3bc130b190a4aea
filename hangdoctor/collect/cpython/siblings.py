"""Decodes once what forked processes have in common, such as their classes and code.

A result is kept with every byte that it was decoded from. It is taken for another process only if that has the same
bytes at the same addresses, which one system call reads.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hangdoctor.collect.cpython.memory import Memory, Unreadable

T = TypeVar("T")

_MAX_RESULTS = 5_000
# After this many more misses than hits, processes are taken to differ in a result.
_PATIENCE = 3


@dataclass(slots=True)
class _Result:
    value: Any = None
    # Each an address and a length. Empty until the result is kept.
    ranges: array[int] = field(default_factory=lambda: array("Q"))
    data: bytes = b""
    patience: int = _PATIENCE


class Siblings:
    """Valid for the processes of one Python version in one sample. Results are shared, so nobody may change one."""

    def __init__(self) -> None:
        self._results: dict[Hashable, _Result] = {}
        # Where some process had the key of a name. It only says where to look first.
        self.likely_keys: dict[str, int] = {}

    def decoded(self, memory: Memory, key: Hashable, decode: Callable[[Memory], T]) -> T:
        """Return `decode(memory)`. Given any other memory, `decode` must read all that it needs from that."""
        if (known := self._results.get(key)) is None:
            # Keeping the bytes costs time, which pays only once a second process asks.
            if len(self._results) < _MAX_RESULTS:
                self._results[key] = _Result()
            return decode(memory)
        if known.ranges and memory.holds(known.ranges, known.data):
            known.patience += 1
            value: T = known.value
            return value
        if not known.patience:
            return decode(memory)
        known.patience -= 1
        recorded = _RecordedMemory(memory)
        value = decode(recorded)
        if recorded.is_complete:
            known.value, (known.ranges, known.data) = value, _joined(recorded.reads)
        return value


class _RecordedMemory(Memory):
    def __init__(self, memory: Memory) -> None:
        self.pid, self._fd = memory.pid, memory._fd
        self.reads: set[tuple[int, bytes]] = set()
        # A read that failed may succeed in another process.
        self.is_complete = True

    def read(self, address: int, size: int) -> bytes:
        was_complete, self.is_complete = self.is_complete, False
        data = super().read(address, size)
        self.is_complete = was_complete and len(data) == size
        self.reads.add((address, data))
        return data

    def word(self, address: int) -> int:
        return self.unpack("Q", address)[0]

    def c_string(self, address: int, limit: int = 128) -> str:
        # What follows the end belongs to other objects, which differ.
        try:
            end = super().read(address, limit).find(b"\0")
        except Unreadable:
            end = -1
        return super().c_string(address, end + 1 or limit)

    @property
    def _maps(self) -> str:
        self.is_complete = False
        return super()._maps


def _joined(reads: set[tuple[int, bytes]]) -> tuple[array[int], bytes]:
    """Return some reads as few ranges, with their bytes. The kernel's time goes by the range."""
    parts: list[tuple[int, bytes]] = []
    for address, data in sorted(reads):
        start, before = parts[-1] if parts else (0, b"")
        overlap = before[address - start : address - start + len(data)]
        if parts and address <= start + len(before) and data.startswith(overlap):
            parts[-1] = start, before + data[len(overlap) :]
        elif data:
            parts.append((address, data))
    ranges = array("Q", [word for address, data in parts for word in (address, len(data))])
    return ranges, b"".join(data for _, data in parts)
