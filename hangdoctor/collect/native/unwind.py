"""Walks a blocked thread's native stack from its stack pointer and program counter, which are all that /proc shows."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.collect.native.call_frames import FRAME_POINTER, STACK_POINTER, Row, row_at
from hangdoctor.collect.native.symbols import function_name
from hangdoctor.libraries.native import is_interpreter, runs_bytecode
from hangdoctor.model.frames import Frame
from hangdoctor.redact import printable

_MAX_FRAMES = 80
_MAX_REMEMBERED = 4096
# How far up the stack a return address is looked for, and how many such searches one stack may take.
_SEARCH_BYTES, _SEARCHES = 1 << 14, 8
_PAGE = 4096
# The end of a call through a register or a pointer, and the jump with which an entry of the PLT begins.
_INDIRECT_CALL = re.compile(
    rb"\xff(?:[\x10-\x17\xd0-\xd7]|[\x14\x50-\x57].|\x54..|[\x15\x90-\x97].{4}|\x94.{5})$", re.S
)
_PLT_ENTRY = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25")


class _Registers(NamedTuple):
    stack: int
    # An address inside the instruction that the function stands at.
    counter: int
    frame: int | None = None


class Unwinder:
    """Remembers what it has learned of each shared object, for all processes of a job."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, int], Row] = {}
        self._frames: dict[tuple[str, int], Frame] = {}
        self._searches_left = 0

    def stack(self, memory: Memory, stack_pointer: int, counter: int) -> tuple[Frame, ...]:
        """Return the native frames up to the innermost Python frame, or as many as are beyond doubt."""
        if memory.architecture != "x86_64":
            return ()
        if len(self._rows) > _MAX_REMEMBERED:
            self._rows.clear()
            self._frames.clear()
        self._searches_left = _SEARCHES
        return tuple(self._walk(memory, _Registers(stack_pointer, counter - 1), _MAX_FRAMES)[0])

    def _walk(self, memory: Memory, registers: _Registers, limit: int) -> tuple[list[Frame], bool]:
        """Return the frames, and whether they lead to a proper end."""
        frames: list[Frame] = []
        with suppress(Unreadable):
            while len(frames) < limit:
                path, base = memory.code_at(registers.counter)
                if (row := self._row(memory, path, base, registers.counter)) is None:
                    # It was built without the tables, so its name is the last thing known.
                    return [*frames, Frame(hex(registers.counter - base), printable(path), native=True)], False
                frame = self._frame(memory, path, row)
                if is_interpreter(path) and runs_bytecode(frame.function):
                    return frames, True
                frames.append(frame)
                if row.is_outermost:
                    return frames, True
                start = {STACK_POINTER: registers.stack, FRAME_POINTER: registers.frame, None: None}.get(row.register)
                if start is None:
                    callers = self._search(memory, registers, row, base, limit - len(frames))
                    return frames + callers, bool(callers) or self._searches_left > 0
                registers = _caller(memory, registers, row, start + row.offset)
            return frames, True
        return frames, False

    def _search(self, memory: Memory, registers: _Registers, row: Row, base: int, limit: int) -> list[Frame]:
        """Find the callers of a function whose frame hangs on a register that the kernel does not show."""
        for slot, word in _words_from(memory, registers.stack):
            if self._searches_left <= 0:
                break
            if _may_return_from(memory, word, base + row.function):
                self._searches_left -= 1
                callers, is_whole = self._walk(memory, _caller(memory, registers, row, slot + 8), limit)
                # What earlier calls left on the stack seldom leads anywhere.
                if is_whole:
                    return callers
        self._searches_left = 0
        return []

    def _row(self, memory: Memory, path: str, base: int, address: int) -> Row | None:
        if (key := (path, address - base)) not in self._rows:
            with suppress(Unreadable):
                self._rows[key] = row_at(memory, base, address)
        return self._rows.get(key)

    def _frame(self, memory: Memory, path: str, row: Row) -> Frame:
        if (key := (path, row.function)) not in self._frames:
            name = function_name(f"/proc/{memory.pid}/root{path}", row.function) or hex(row.function)
            self._frames[key] = Frame(printable(name), printable(path), native=True)
        return self._frames[key]


def _caller(memory: Memory, registers: _Registers, row: Row, frame_address: int) -> _Registers:
    if frame_address <= registers.stack:
        raise Unreadable
    saved = row.saved_frame_pointer
    frame = registers.frame if saved is None else memory.word(frame_address + saved)
    return _Registers(frame_address, memory.word(frame_address - 8) - 1, frame)


def _words_from(memory: Memory, start: int) -> Iterator[tuple[int, int]]:
    address = start
    while address < start + _SEARCH_BYTES:
        # By the page, since the stack may end after any.
        for (word,) in struct.iter_unpack("Q", memory.read(address, (_PAGE - address % _PAGE) & ~7 or 8)):
            yield address, word
            address += 8


def _may_return_from(memory: Memory, address: int, function: int) -> bool:
    """Return whether an address follows a call that can have led to a function."""
    with suppress(Unreadable):
        memory.code_at(address)
        before = memory.read(address - 7, 7)
        if before[2] == 0xE8:
            target = address + int.from_bytes(before[3:], "little", signed=True)
            if jump := _PLT_ENTRY.match(memory.read(target, 8)):
                target = memory.word(target + jump.end() + 4 + memory.unpack("i", target + jump.end())[0])
            return target == function
        return bool(_INDIRECT_CALL.search(before))
    return False
