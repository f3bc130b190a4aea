"""Turns a file as it was saved (gzip, UTF-16, a BOM) into blocks of UTF-8."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from hangdoctor.ingest import limits
from hangdoctor.model.base import HangdoctorError

BLOCK = 8192
# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ARCHIVES = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}
# Read as a log, it would pass for a text with no evidence.
_SAVED_RUN = re.compile(rb'\s*\{\s*"format"\s*:\s*\d+\s*,\s*"(?:origin|verdict)"')
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
# NUL is not among them: torch writes it, and so do network file systems when two tasks share a log.
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._rest.read(size)


def refuse_if_too_large(size: int, name: str) -> None:
    """Raise HangdoctorError if that many bytes are past the limit."""
    if size > limits.MAX_BYTES:
        raise HangdoctorError(
            f"{name} holds more than the {limits.MAX_BYTES >> 30} GiB of text that can be read. "
            "Pass its end: tail -c 1G FILE | hangdoctor report -"
        )


def utf8_blocks(stream: BinaryIO, name: str, gaps: list[str]) -> Iterator[bytes]:
    """Yield the text in small blocks. Raise HangdoctorError if it is empty, binary or too large."""
    head = stream.read(BLOCK)
    if head.startswith(b"\x1f\x8b"):
        blocks = _unzipped(_Rejoined(head, stream), name, gaps)
        head = next(blocks, b"")
    else:
        blocks = iter(partial(stream.read, BLOCK), b"")
    for magic, kind in _ARCHIVES.items():
        if head.startswith(magic):
            raise HangdoctorError(f"{name} is a binary file ({kind}). Unpack it, and pass the log inside.")
    blocks = _counted(chain([head], blocks), name)
    if encoding := _wide_encoding(head):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    if len(head) < BLOCK and not first.strip():
        raise HangdoctorError(f"{name} is empty. Pass a log, a traceback, a stack dump or a saved run.")
    if _is_binary(first):
        raise HangdoctorError(f"{name} is a binary file. Pass a log, a traceback, a stack dump or a saved run.")
    if _SAVED_RUN.match(first):
        raise HangdoctorError(f"{name} is a saved run, not a log. Pass the run's own snapshot.json, or its folder.")
    yield first
    yield from blocks


def _unzipped(stream: _Rejoined, name: str, gaps: list[str]) -> Iterator[bytes]:
    archive, block, whole = gzip.GzipFile(fileobj=stream, mode="rb"), b"", 0
    try:
        # read1, because read drops what it has unpacked when it meets a cut.
        while piece := archive.read1(BLOCK):
            block += piece
            if len(block) >= BLOCK:
                yield block
                block, whole = b"", whole + 1
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        if not (whole or block):
            raise HangdoctorError(f"{name} is a damaged gzip file ({error}). Copy it again.") from None
        gaps.append(f"{name} is a gzip file that is cut short or damaged; only its start was read.")
    yield block


def _counted(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        size += len(block)
        refuse_if_too_large(size, name)
        yield block


def _wide_encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # The tail of a PowerShell log has no mark, but every other byte of it is NUL.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 40:
        return "utf-16-le" if odd > even else "utf-16-be"
    return ""


def _is_binary(block: bytes) -> bool:
    content = block.replace(b"\0", b"")
    controls = len(content) - len(content.translate(None, _CONTROLS))
    return not content or block.startswith(_PICKLES) or controls > 1 + len(content) / 40
