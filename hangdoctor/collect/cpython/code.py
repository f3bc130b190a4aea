"""Functions, code objects and live frames, read from another process's memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.memory import Unreadable


class _Layout(NamedTuple):
    """Offsets in a frame, and the way to the innermost one from a thread's state and from a generator."""

    code: int
    previous: int
    globals: int
    variables: int
    from_thread: tuple[int, ...]
    in_generator: int


# Up to 3.10 a frame is an object of its own, which a generator points to. Later a generator contains its frame.
_LAYOUTS = {
    9: _Layout(code=32, previous=24, globals=48, variables=360, from_thread=(24,), in_generator=16),
    10: _Layout(code=32, previous=24, globals=48, variables=352, from_thread=(24,), in_generator=16),
    11: _Layout(code=32, previous=48, globals=8, variables=72, from_thread=(56, 8), in_generator=80),
    12: _Layout(code=0, previous=8, globals=24, variables=72, from_thread=(56, 0), in_generator=72),
    13: _Layout(code=0, previous=8, globals=24, variables=72, from_thread=(72,), in_generator=72),
    14: _Layout(code=0, previous=8, globals=24, variables=80, from_thread=(72,), in_generator=72),
}
# A thread's ident is the address of glibc's descriptor. Its first thread-specific values lie in this part, and one of
# them is Python's state of the thread, which has the ident among its first words.
_SPECIFIC_VALUES, _SPECIFIC_WORDS, _STATE_WORDS = 784, 64, 32
_MAX_DEPTH = 400
_GENERATOR = 0x20
# Since 3.14 the low bits of a frame's references are tags.
_TAGS = 3


class Code(NamedTuple):
    file: str
    # Qualified from 3.11 on.
    name: str
    first_line: int
    # The names of a frame's slots: parameters first, then other variables, cells, and free variables.
    variables: tuple[str, ...]
    parameters: int
    # Of globals and attributes.
    names: tuple[str, ...]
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


class CodeReader:
    """Valid for one sample."""

    def __init__(self, heap: Heap) -> None:
        self._heap, self._memory = heap, heap.memory
        self.code = cache(self._code)
        self.function = cache(self._function)

    def frames(self, ident: int) -> list[LiveFrame]:
        """Return a thread's frames, innermost first; none where they cannot be found."""
        with suppress(Unreadable):
            for state in self._thread_states(ident):
                with suppress(Unreadable):
                    return self._frames_from(state)
        return []

    def generator_frame(self, generator: int) -> LiveFrame:
        address = generator + self._layout.in_generator
        return self._frame(self._memory.word(address) if self._heap.minor_version < 11 else address)

    def value_stack(self, frame: LiveFrame, count: int) -> list[int]:
        """Return the bottom of a frame's value stack. Past what is in use, it holds stale references."""
        return [slot & ~_TAGS for slot in self._memory.unpack(f"{count}Q", frame.stack)]

    @property
    def _layout(self) -> _Layout:
        if (layout := _LAYOUTS.get(self._heap.minor_version)) is None:
            raise Unreadable
        return layout

    def _thread_states(self, ident: int) -> Iterator[int]:
        # Each value comes after its key's generation.
        for pointer in filter(None, self._memory.unpack(f"{_SPECIFIC_WORDS}Q", ident + _SPECIFIC_VALUES)[1::2]):
            with suppress(Unreadable):
                if ident in self._memory.unpack(f"{_STATE_WORDS}Q", pointer):
                    yield pointer

    def _frames_from(self, state: int) -> list[LiveFrame]:
        address = state
        for offset in self._layout.from_thread:
            address = self._memory.word(address + offset)
        frames: list[LiveFrame] = []
        for _ in range(_MAX_DEPTH):
            if not address:
                return frames
            if not self._is_entry_frame(address):
                frames.append(self._frame(address))
            address = self._memory.word(address + self._layout.previous)
        raise Unreadable

    def _is_entry_frame(self, address: int) -> bool:
        """Since 3.12, each call from C into Python leaves a frame that runs none of the program."""
        code = self._memory.word(address + self._layout.code) & ~_TAGS
        return self._heap.type_name(code) == "NoneType" or self.code(code).name == "<interpreter trampoline>"

    def _frame(self, address: int) -> LiveFrame:
        layout = self._layout
        code = self.code(self._memory.word(address + layout.code) & ~_TAGS)
        slots = self._memory.unpack(f"{len(code.variables)}Q", address + layout.variables)
        # Up to 3.10 a parameter that is a cell has two slots, and the later one counts.
        variables = {name: slot & ~_TAGS for name, slot in zip(code.variables, slots, strict=True) if slot & ~_TAGS}
        stack = address + layout.variables + 8 * len(slots)
        return LiveFrame(code, self._memory.word(address + layout.globals), variables, stack)

    def _code(self, address: int) -> Code:
        heap = self._heap
        if heap.type_name(address) != "code":
            raise Unreadable

        def number(member: str) -> int:
            return self._memory.unpack("i", address + heap.member_offset(address, member))[0]

        def strings(member: int) -> tuple[str, ...]:
            return tuple(map(heap.string, heap.items(member)))

        if heap.minor_version >= 11:
            # `co_localsplusnames` has no descriptor. It lies two words before the file's name.
            variables = strings(self._memory.word(address + heap.member_offset(address, "co_filename") - 16))
        else:
            parts = ("co_varnames", "co_cellvars", "co_freevars")
            variables = tuple(name for part in parts for name in strings(heap.member(address, part)))
        return Code(
            heap.string(heap.member(address, "co_filename"), 4096),
            heap.string(heap.member(address, "co_qualname" if heap.minor_version >= 11 else "co_name")),
            number("co_firstlineno"),
            variables,
            number("co_argcount"),
            strings(heap.member(address, "co_names")),
            bool(number("co_flags") & _GENERATOR),
            number("co_stacksize"),
        )

    def _function(self, address: int) -> Function:
        heap, word = self._heap, self._memory.word
        if heap.type_name(address) != "function":
            raise Unreadable
        # Only the closure has a descriptor with an offset. 3.10 moved the code and the name (bpo-42990).
        closure_at = address + heap.member_offset(address, "__closure__")
        defaults, named_defaults, closure = self._memory.unpack("3Q", closure_at - 16)
        code = self.code(word(closure_at - 24 if heap.minor_version >= 10 else address + 16))
        name = heap.string(word(address + (40 if heap.minor_version >= 10 else 104)))
        variables = dict(heap.named_items(named_defaults)) if named_defaults else {}
        for names, values in ((code.variables[: code.parameters], defaults), (code.variables, closure)):
            # Both belong to the last names.
            variables.update(zip(reversed(names), reversed(heap.items(values) if values else ()), strict=False))
        return Function(code, name, heap.member(address, "__globals__"), variables)
