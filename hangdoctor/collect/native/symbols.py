"""The names of native functions, from the symbol tables of their files."""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import BinaryIO

_SYMBOL_TABLES = (2, 11)
_SYMBOL_BYTES, _VALUE_AT = 24, 8
_CHUNK_BYTES = _SYMBOL_BYTES << 15
_LONGEST_NAME = 200


def function_name(path: str, start: int) -> str:
    """Return the name of the function that starts so far into a 64-bit ELF object; empty if the file has none."""
    with suppress(OSError, struct.error, IndexError, ValueError), open(path, "rb") as file:
        segments_at, sections_at, count = struct.unpack("32xQQ12xH", file.read(62))
        file.seek(segments_at)
        # The addresses of a program that is not relocatable do not start at zero.
        start += next((at for kind, at in struct.iter_unpack("I12xQ32x", file.read(56 * 4)) if kind == 1), 0)
        file.seek(sections_at)
        sections = list(struct.iter_unpack("4xI16xQQI20x", file.read(64 * count)))
        for kind, offset, size, names in sections:
            if kind in _SYMBOL_TABLES and (name_at := _find(file, offset, size, start)):
                file.seek(sections[names][1] + name_at)
                return file.read(_LONGEST_NAME).partition(b"\0")[0].decode(errors="replace")
    return ""


def _find(file: BinaryIO, offset: int, size: int, address: int) -> int:
    """Return where the name is of a table's first symbol at an address, or 0. torch has half a million."""
    value = struct.pack("Q", address)
    file.seek(offset)
    for done in range(0, size, _CHUNK_BYTES):
        chunk, at = file.read(min(_CHUNK_BYTES, size - done)), 0
        while (at := chunk.find(value, at + 1)) > 0:
            if at % _SYMBOL_BYTES == _VALUE_AT and (name_at := struct.unpack_from("I", chunk, at - _VALUE_AT)[0]):
                return int(name_at)
    return 0
