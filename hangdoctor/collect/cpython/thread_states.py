"""Finds Python's state of a thread, which leads to its frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from hangdoctor.collect.cpython import libc
from hangdoctor.collect.cpython.layouts import Layout
from hangdoctor.collect.cpython.memory import Memory, Unreadable

# `_PyRuntime` starts with this, and with offsets that are meant for debuggers (PEP 768).
_COOKIE = b"xdebugpy"
_CHUNK_BYTES = 1 << 18
_MAX_LISTED = 100_000


class ThreadStates:
    """Valid for one sample."""

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self._memory, self._layout = memory, layout
        self._found: dict[int, list[int]] = {}

    def idents(self, tids: Iterable[int]) -> dict[int, int]:
        """Return the ident of each of some threads that runs Python. Raise unless those are all that Python has."""
        memory, layout = self._memory, self._layout
        idents = {}
        for tid in tids:
            ident = libc.robust_list(tid) - layout.glibc.robust_head - layout.glibc.tid
            # Not every thread is glibc's, as those of io_uring are not.
            if ident > 0 and memory.unpack("i", ident + layout.glibc.tid) == (tid,) and self.of(ident):
                idents[tid] = ident
        states = {state for ident in idents.values() for state in self.of(ident)}
        links = {memory.word(state + link) for state in states for link in (layout.state_previous, layout.state_next)}
        # Python links its states in a list, so one that was missed would be the neighbour of one that was found.
        if not states or len(states) != len(idents) or not states.issuperset(links - {0}):
            raise Unreadable
        return idents

    def of(self, ident: int) -> list[int]:
        """Return the addresses that may be a thread's state."""
        if ident not in self._found:
            self._found[ident] = list(self._find(ident))
        return self._found[ident]

    def _find(self, ident: int) -> Iterator[int]:
        if self._layout.states_from_runtime:
            yield from self._listed.get(ident, ())
            return
        # A thread's ident is the address of glibc's descriptor, and Python's state is one of the values there.
        glibc = self._layout.glibc
        for pointer in filter(None, self._memory.unpack(glibc.specific_format, ident + glibc.specific_values)):
            with suppress(Unreadable):
                if self._memory.word(pointer + self._layout.state_ident) == ident:
                    yield pointer

    @cached_property
    def _listed(self) -> dict[int, list[int]]:
        """The states of every interpreter, by ident."""
        memory, layout = self._memory, self._layout
        states: dict[int, list[int]] = {}
        with suppress(Unreadable):
            runtime = self._runtime()
            first_interpreter, next_interpreter, first_state = memory.unpack(layout.debug_offsets_format, runtime)
            for interpreter in self._chain(runtime + first_interpreter, next_interpreter):
                for state in self._chain(interpreter + first_state, layout.state_next):
                    states.setdefault(memory.word(state + layout.state_ident), []).append(state)
        return states

    def _chain(self, head: int, link: int) -> Iterator[int]:
        address = self._memory.word(head)
        seen: set[int] = set()
        while address and address not in seen and len(seen) < _MAX_LISTED:
            seen.add(address)
            yield address
            address = self._memory.word(address + link)

    def _runtime(self) -> int:
        for start, end, _ in self._memory.interpreter_data():
            # It is aligned, so it never lies across two chunks.
            for chunk in range(start, end, _CHUNK_BYTES):
                if (at := self._memory.read(chunk, min(_CHUNK_BYTES, end - chunk)).find(_COOKIE)) >= 0:
                    return chunk + at
        raise Unreadable
