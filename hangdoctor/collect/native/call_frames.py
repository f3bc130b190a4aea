"""Reads a shared object's `.eh_frame`, which says for each instruction where its function's caller is (x86-64).

Only what a blocked thread needs is kept: the stack pointer, the frame pointer and the return address.
"""

from __future__ import annotations

import bisect
import struct
from dataclasses import dataclass, replace

from hangdoctor.collect.cpython.memory import Memory, Unreadable

FRAME_POINTER, STACK_POINTER, _RETURN_ADDRESS = 6, 7, 16
_PT_LOAD, _PT_GNU_EH_FRAME = 1, 0x6474E550
# The version and the three encodings that every linker gives the sorted table of functions.
_TABLE_HEADER = b"\x01\x1b\x03\x3b"
# The operands of each DW_CFA instruction: unsigned and signed LEB128, a block, or so many bytes.
_OPERANDS = dict(
    enumerate(
        ["", "8", "1", "2", "4", "uu", "u", "u", "u", "uu", "", "", "uu", "u", "u", "b", "ub", "us", "us", "s", "uu"]
    )
) | {0x15: "us", 0x16: "ub", 0x2E: "u"}


@dataclass(frozen=True)
class Row:
    """How to find the caller at one instruction. The return address lies just below the canonical frame address."""

    # Where the function starts, from the start of its object.
    function: int
    # The canonical frame address is this register plus the offset. None: it takes an expression.
    register: int | None = None
    offset: int = 0
    # Where the caller's frame pointer is, from that address. None: it is still in its register.
    saved_frame_pointer: int | None = None
    is_outermost: bool = False


def row_at(memory: Memory, base: int, address: int) -> Row:
    """Return the row for an instruction of the object that is mapped at `base`, or raise Unreadable."""
    try:
        function, description = _description_of(memory, _table_of(memory, base), address)
        return _interpret(memory, description, function - base, address - function)
    except (IndexError, KeyError, ValueError):
        raise Unreadable from None


def _table_of(memory: Memory, base: int) -> int:
    magic, headers_at, size, count = memory.unpack("I28xQ14xHH", base)
    if magic != int.from_bytes(b"\x7fELF", "little") or size != 56:
        raise Unreadable
    addresses: dict[int, int] = {}
    for kind, address in struct.iter_unpack("I12xQ32x", memory.read(base + headers_at, size * count)):
        addresses.setdefault(kind, address)
    return base - addresses[_PT_LOAD] + addresses[_PT_GNU_EH_FRAME]


def _description_of(memory: Memory, table: int, address: int) -> tuple[int, int]:
    """Return the start of the last function before an address, and where its description is."""
    if memory.read(table, 4) != _TABLE_HEADER:
        raise Unreadable
    entries = range(table + 12, table + 12 + 8 * memory.unpack("I", table + 8)[0], 8)
    after = bisect.bisect_right(entries, address - table, key=lambda entry: memory.unpack("i", entry)[0])
    function, description = memory.unpack("ii", entries[max(after - 1, 0)])
    return table + function, table + description


class _Reader:
    """The bytes of one entry of `.eh_frame`, after its length."""

    def __init__(self, memory: Memory, address: int) -> None:
        self.data, self.at = memory.read(address + 4, memory.unpack("I", address)[0]), 0

    def read(self, form: str) -> int:
        if form.isdecimal():
            self.at += int(form)
            return int.from_bytes(self.data[self.at - int(form) : self.at], "little")
        value, shift, byte = 0, 0, 0x80
        while byte & 0x80:
            byte, self.at = self.data[self.at], self.at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        self.at += value if form == "b" else 0
        return value - (1 << shift) if form == "s" and byte & 0x40 else value


def _interpret(memory: Memory, description: int, function: int, distance: int) -> Row:
    own = _Reader(memory, description)
    common = _Reader(memory, description + 4 - own.read("4"))
    _, length, _ = map(own.read, "44b")
    if not 0 <= distance < length or common.data[5:6] != b"z":
        raise Unreadable
    common.at = common.data.index(0, 5) + 1
    _, scale, _, _ = map(common.read, "usub")
    return _run(own, _run(common, Row(function), scale, distance), scale, distance)


def _run(program: _Reader, row: Row, scale: int, distance: int) -> Row:
    """Apply instructions until they describe code beyond `distance` bytes into the function."""
    remembered = []
    while program.at < len(program.data) and distance >= 0:
        byte = program.read("1")
        # The three most common instructions have their first operand in their low bits.
        if byte >> 6:
            instruction = (0x02, 0x05, 0x06)[(byte >> 6) - 1]
            operands = [byte & 0x3F, *map(program.read, _OPERANDS[instruction][1:])]
        else:
            instruction, operands = byte, list(map(program.read, _OPERANDS[byte]))
        match instruction, operands:
            case 0x02 | 0x03 | 0x04, [advance]:
                distance -= advance
            case 0x05 | 0x11, [register, offset] if register == FRAME_POINTER:
                row = replace(row, saved_frame_pointer=offset * scale)
            case 0x06 | 0x08, [register] if register == FRAME_POINTER:
                row = replace(row, saved_frame_pointer=None)
            case 0x07, [register] if register == _RETURN_ADDRESS:
                row = replace(row, is_outermost=True)
            case 0x0A, _:
                remembered.append(row)
            case 0x0B, _:
                row = remembered.pop()
            case 0x0C | 0x12, [register, offset]:
                row = replace(row, register=register, offset=offset * scale if instruction == 0x12 else offset)
            case 0x0D, [register]:
                row = replace(row, register=register)
            case 0x0E | 0x13, [offset]:
                row = replace(row, offset=offset * scale if instruction == 0x13 else offset)
            case 0x0F, _:
                row = replace(row, register=None)
    return row
