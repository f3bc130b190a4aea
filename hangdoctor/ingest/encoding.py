"""Turns a file as it was saved (gzip, UTF-16, a BOM) into blocks of UTF-8."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, cast

from hangdoctor.ingest import limits
from hangdoctor.model.base import HangdoctorError

BLOCK = 8192
_PASS_TEXT = "Pass a log, a traceback, a stack dump or a saved run."
_GZIP_START = b"\x1f"
# Read as a log, it would pass for a text with no evidence.
_SAVED_RUN = re.compile(rb'\s*\{\s*"format"\s*:\s*\d+\s*,\s*"(?:origin|verdict)"')
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
# The control bytes that text does not have. NUL is not among them:
# torch writes it, and so do network file systems when two tasks share a log.
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
# About a tenth of compressed or random bytes are such controls.
_MAX_CONTROL_SHARE = 1 / 40
# In UTF-16 text that is mostly ASCII, nearly every other byte is NUL, and hardly any byte between those.
_MANY_NULS, _FEW_NULS = 1 / 4, 1 / 40


def refuse_if_too_large(size: int, name: str) -> None:
    """Raise HangdoctorError if that many bytes are past the limit."""
    if size > limits.MAX_BYTES:
        raise HangdoctorError(
            f"{name} holds more than the {limits.MAX_BYTES >> 30} GiB of text that can be read. "
            "Pass its end: tail -c 1G FILE | hangdoctor report -"
        )


def utf8_blocks(stream: BinaryIO, name: str, gaps: list[str]) -> Iterator[bytes]:
    """Yield the text in small blocks. Raise HangdoctorError if it is empty, binary or too large."""
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(cast(io.RawIOBase, stream))
    # One byte, because a pipe may have no more yet. No text begins with it.
    zipped = buffered.peek(1).startswith(_GZIP_START)
    blocks = _counted(_unzipped(buffered, name, gaps) if zipped else iter(partial(buffered.read, BLOCK), b""), name)
    head = next(blocks, b"")
    blocks = chain([head], blocks)
    if encoding := _wide_encoding(head):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    if len(head) < BLOCK and not first.strip():
        raise HangdoctorError(f"{name} is empty. {_PASS_TEXT}")
    if _is_binary(first):
        raise HangdoctorError(f"{name} is a binary file. Unpack it if it is an archive. {_PASS_TEXT}")
    if _SAVED_RUN.match(first):
        raise HangdoctorError(f"{name} is a saved run, not a log. Pass the run's own snapshot.json, or its folder.")
    yield first
    yield from blocks


def _unzipped(stream: io.BufferedReader, name: str, gaps: list[str]) -> Iterator[bytes]:
    archive = gzip.GzipFile(fileobj=stream, mode="rb")
    block = b""
    readable = False
    try:
        # read1, because read drops what it has unpacked when it meets a cut.
        while piece := archive.read1(BLOCK):
            readable = True
            block += piece
            if len(block) >= BLOCK:
                yield block
                block = b""
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        if not readable:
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
    """Return the form of UTF-16 or UTF-32 that the text is in; empty for any other."""
    # Only these two names stand for a byte-order mark. Its other answers are guesses that any leading NUL misleads.
    if (marked := json.detect_encoding(head)) in ("utf-16", "utf-32"):
        return marked
    # What `tail -c` leaves of a PowerShell log has no mark.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > _MANY_NULS * len(head) and min(even, odd) < _FEW_NULS * len(head):
        return "utf-16-le" if odd > even else "utf-16-be"
    return ""


def _is_binary(block: bytes) -> bool:
    content = block.replace(b"\0", b"")
    controls = len(content) - len(content.translate(None, _CONTROLS))
    return not content or block.startswith(_PICKLES) or controls > 1 + _MAX_CONTROL_SHARE * len(content)
