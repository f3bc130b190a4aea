"""Functions, code objects and live frames, read from another process's memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import Lines
from hangdoctor.collect.cpython.lines import line_of
from hangdoctor.collect.cpython.memory import Unreadable
from hangdoctor.collect.cpython.thread_states import ThreadStates

_MAX_DEPTH = 400
_GENERATOR = 0x20


class Code(NamedTuple):
    file: str
    # Qualified from 3.11 on.
    name: str
    first_line: int
    # The names of a frame's slots: parameters first, then other variables, cells, and free variables.
    variables: tuple[str, ...]
    parameters: int
    # The address of the tuple that names its globals and attributes.
    names: int
    is_generator: bool
    stack_size: int


class Function(NamedTuple):
    code: Code
    qualified_name: str
    globals: int
    # Its cells and its defaults, by name.
    variables: dict[str, int]


class LiveFrame(NamedTuple):
    code: Code
    globals: int
    variables: dict[str, int]
    # Where its value stack starts. Only the source can tell how much of that is in use.
    stack: int
    address: int
    code_address: int


class CodeReader:
    """Valid for one sample."""

    def __init__(self, heap: Heap) -> None:
        self._heap, self._memory, self._layout = heap, heap.memory, heap.layout
        self.states = ThreadStates(heap.memory, heap.layout)
        self.function = cache(self._function)

    def code(self, address: int) -> Code:
        return self._heap.shared(_code, address)

    def names(self, code: Code) -> tuple[str, ...]:
        """Return the globals and attributes that some code names."""
        return self._heap.shared(_strings, code.names)

    def frames(self, ident: int) -> list[LiveFrame]:
        """Return a thread's frames, innermost first; none where they cannot be found."""
        with suppress(Unreadable):
            for state in self.states.of(ident):
                with suppress(Unreadable):
                    return self._frames_from(state)
        return []

    def lines(self, frames: Sequence[LiveFrame]) -> tuple[int, ...]:
        """Return the line that each of some frames stands at."""
        form, offset = "Q" if self._layout.lines is Lines.LOCATIONS else "i", self._layout.frame_instruction
        places = tuple((frame.code_address, self._memory.unpack(form, frame.address + offset)[0]) for frame in frames)
        return self._heap.shared(_lines, places)

    def generator_frame(self, generator: int) -> LiveFrame:
        address = generator + self._layout.generator_frame
        return self.frame_at(address if self._layout.embeds_frame else self._memory.word(address))

    def line_at_byte(self, frame: LiveFrame, offset: int) -> int:
        """Return the line of an instruction that lies so many bytes into a frame's code (Python 3.11+)."""
        code = frame.code_address
        return _line(self._heap, (code, code + self._heap.basic_size(code) + offset))

    def frame_at(self, address: int) -> LiveFrame:
        header = self._header(address)
        return self._frame(address, header, self.code(self._code_in(header)))

    def value_stack(self, frame: LiveFrame, count: int) -> list[int]:
        """Return the bottom of a frame's value stack. Past what is in use, it holds stale references."""
        return self.references(frame.stack, count)

    def references(self, address: int, count: int) -> list[int]:
        """Return the objects in some slots of a frame, with 0 for one that is empty or holds a bare number."""
        slots, tags = self._memory.unpack(f"{count}Q", address), self._layout.reference_tags
        return [0 if slot & tags == tags else slot & ~tags for slot in slots] if tags else list(slots)

    def _frames_from(self, state: int) -> list[LiveFrame]:
        address = state
        for offset in self._layout.state_to_frame:
            address = self._memory.word(address + offset)
        headers: dict[int, tuple[int, ...]] = {}
        while address:
            if address in headers or len(headers) >= _MAX_DEPTH:
                raise Unreadable
            headers[address] = header = self._header(address)
            address = header[self._layout.frame_previous // 8]
        codes = self._heap.shared(_codes, tuple(map(self._code_in, headers.values())))
        return [self._frame(*frame, code) for frame, code in zip(headers.items(), codes, strict=True) if code]

    def _header(self, frame: int) -> tuple[int, ...]:
        return self._memory.unpack("8Q", frame)

    def _code_in(self, header: tuple[int, ...]) -> int:
        return header[self._layout.frame_code // 8] & ~self._layout.reference_tags

    def _frame(self, address: int, header: tuple[int, ...], code: Code) -> LiveFrame:
        layout, code_address = self._layout, self._code_in(header)
        slots = self.references(address + layout.frame_variables, len(code.variables))
        # Up to 3.10 a parameter that is a cell has two slots, and the later one counts.
        variables = {name: slot for name, slot in zip(code.variables, slots, strict=True) if slot}
        stack = address + layout.frame_variables + 8 * len(slots)
        return LiveFrame(code, header[layout.frame_globals // 8], variables, stack, address, code_address)

    def _function(self, address: int) -> Function:
        heap, word, layout = self._heap, self._memory.word, self._layout
        if heap.type_name(address) != "function":
            raise Unreadable
        defaults, named_defaults, closure = self._memory.unpack(layout.function_defaults_format, address)
        code = self.code(word(address + layout.function_code))
        name = heap.string(word(address + layout.function_name))
        variables = dict(heap.named_items(named_defaults)) if named_defaults else {}
        for names, values in ((code.variables[: code.parameters], defaults), (code.variables, closure)):
            # Both belong to the last names.
            variables.update(zip(reversed(names), reversed(heap.items(values) if values else ()), strict=False))
        return Function(code, name, word(address + layout.function_globals), variables)


def _codes(heap: Heap, addresses: tuple[int, ...]) -> tuple[Code | None, ...]:
    """Since 3.12, each call from C into Python leaves a frame that runs none of the program. That has None."""
    codes = (None if heap.type_name(address) == "NoneType" else heap.shared(_code, address) for address in addresses)
    return tuple(code if code and code.name != "<interpreter trampoline>" else None for code in codes)


def _code(heap: Heap, address: int) -> Code:
    layout = heap.layout
    if heap.type_name(address) != "code":
        raise Unreadable
    if layout.code_variables is not None:
        variables = _strings(heap, heap.memory.word(address + layout.code_variables))
    else:
        parts = ("co_varnames", "co_cellvars", "co_freevars")
        variables = tuple(name for part in parts for name in _strings(heap, heap.member(address, part)))
    return Code(
        heap.string(heap.member(address, "co_filename"), 4096),
        heap.string(heap.member(address, layout.code_name_member)),
        _number(heap, address, "co_firstlineno"),
        variables,
        _number(heap, address, "co_argcount"),
        heap.member(address, "co_names"),
        bool(_number(heap, address, "co_flags") & _GENERATOR),
        _number(heap, address, "co_stacksize"),
    )


def _lines(heap: Heap, places: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
    return tuple(heap.shared(_line, place) for place in places)


def _line(heap: Heap, place: tuple[int, int]) -> int:
    (code, instruction), layout = place, heap.layout
    if layout.lines is Lines.LOCATIONS:
        # The instructions follow the code object's members.
        instruction = (instruction - code - heap.basic_size(code)) // 2
    elif layout.lines is Lines.STARTS:
        instruction //= 2
    if instruction < 0:
        raise Unreadable
    table = heap.member(code, layout.code_lines_member)
    lines = heap.memory.read(table + layout.bytes_data, heap.memory.word(table + layout.size))
    return line_of(layout.lines, lines, _number(heap, code, "co_firstlineno"), instruction)


def _number(heap: Heap, code: int, member: str) -> int:
    return heap.memory.unpack("i", code + heap.member_offset(code, member))[0]


def _strings(heap: Heap, address: int) -> tuple[str, ...]:
    return tuple(map(heap.string, heap.items(address)))
