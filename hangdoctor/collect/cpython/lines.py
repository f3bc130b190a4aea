"""Decodes the tables in which a code object keeps the line of each instruction."""

from __future__ import annotations

import struct
from functools import lru_cache

from hangdoctor.collect.cpython.layouts import Lines
from hangdoctor.collect.cpython.memory import Unreadable

_NO_LINE = -128


@lru_cache(maxsize=512)
def line_of(form: Lines, table: bytes, first_line: int, instruction: int) -> int:
    """Return the line of the instruction at an index. Instructions have two bytes each."""
    if form is Lines.LOCATIONS:
        return _from_locations(table, first_line, instruction)
    line, offset = first_line, 0
    for size, step in struct.iter_unpack("Bb", table[: len(table) & ~1]):
        offset += size
        if form is Lines.STARTS and offset > 2 * instruction:
            return line
        line += 0 if form is Lines.RANGES and step == _NO_LINE else step
        if offset > 2 * instruction:
            return line
    if form is Lines.RANGES:
        raise Unreadable
    return line


def _from_locations(table: bytes, first_line: int, instruction: int) -> int:
    line, covered = first_line, 0
    # Only the first byte of an entry has its top bit set.
    for position, byte in enumerate(table):
        if byte & 128:
            form = byte >> 3 & 15
            line += _signed_varint(table, position + 1) if form in (13, 14) else form - 10 if 10 <= form <= 12 else 0
            covered += (byte & 7) + 1
            if covered > instruction:
                return line
    raise Unreadable


def _signed_varint(table: bytes, position: int) -> int:
    value = 0
    for place, byte in enumerate(table[position : position + 6]):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
