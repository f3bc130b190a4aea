"""Finds the exception that a thread handles, or that its loop keeps catching, by looking at it from outside."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hangdoctor.collect.cpython.code import CodeReader, LiveFrame
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import Layout
from hangdoctor.collect.cpython.memory import Memory, Unreadable

_MAX_HANDLERS, _MAX_TRACEBACK, _MAX_OBJECTS, _MAX_DEPTH = 8, 64, 400, 4
_MAX_DECODED = 200
_MESSAGE_LENGTH = 300


class Caught(NamedTuple):
    type: str
    message: str = ""
    # (function, file, line), innermost first. The last is the frame that caught it.
    frames: tuple[tuple[str, str, int], ...] = ()


def watch_handlers(memory: Memory, layout: Layout, ident: int, seconds: float) -> tuple[Caught, int] | None:
    """Return what a thread was most often found handling during some seconds, and how often it began to."""
    heap = Heap(memory, layout)
    begun: Counter[int] = Counter()
    decoded: dict[int, Counter[Caught]] = {}
    previous, deadline = 0, time.monotonic() + seconds
    for state in CodeReader(heap).states.of(ident)[:1]:
        is_exception: dict[int, bool] = {}
        while time.monotonic() < deadline:
            with suppress(Unreadable):
                address, was = _handled(heap, state, is_exception), previous
                previous = address
                if address and address != was:
                    # A freed object keeps its class, though nothing else.
                    kind = memory.word(address + layout.type)
                    begun[kind] += 1
                    if begun[kind] <= _MAX_DECODED:
                        decoded.setdefault(kind, Counter())[_decode(Heap(memory, layout), address)] += 1
    for kind, times in begun.most_common(1):
        readings = decoded.get(kind, Counter())
        message = _commonest(Counter({c.message: n for c, n in readings.items() if c.message}), "")
        frames = max((caught.frames for caught, _ in readings.most_common()), key=len, default=())
        return Caught(_short_name(heap, kind), message, frames), times
    return None


def handled_by(heap: Heap, ident: int) -> Caught | None:
    """Return the exception whose handler, or whose `finally`, a thread stands in."""
    addresses = (_handled(heap, state, {}) for state in CodeReader(heap).states.of(ident)[:1])
    return next((_decode(heap, address) for address in addresses if address), None)


def kept_by(heap: Heap, frames: Sequence[LiveFrame]) -> Caught | None:
    """Return the exception that some frames keep in a variable, as a retry does that sleeps outside its handler."""
    pending = deque((address, 0) for frame in frames for address in frame.variables.values())
    seen: set[int] = set()
    while pending and len(seen) < _MAX_OBJECTS:
        address, depth = pending.popleft()
        with suppress(Unreadable):
            address = heap.content(address)
            if address in seen:
                continue
            seen.add(address)
            # One that was never raised has no traceback.
            if heap.is_a(address, "BaseException") and (caught := _decode(heap, address)).frames:
                return caught
            pending += [(part, depth + 1) for part in _parts(heap, address) if depth < _MAX_DEPTH]
    return None


def _commonest(counts: Counter[str], default: str) -> str:
    return next((text for text, _ in counts.most_common(1)), default)


def _parts(heap: Heap, address: int) -> Sequence[int]:
    if heap.is_a(address, "list") or heap.is_a(address, "tuple"):
        return heap.items(address)[-1:]
    is_instance = not heap.is_a(address, "type") and heap.classes(heap.class_of(address))[0].in_python
    return list(heap.attributes(address).values()) if is_instance else ()


def _handled(heap: Heap, state: int, is_exception: dict[int, bool]) -> int:
    """Return the exception whose handler a thread is in, or 0. Each generator on its stack has a place for one."""
    memory, layout = heap.memory, heap.layout
    entry = memory.word(state + layout.state_handlers)
    for _ in range(_MAX_HANDLERS):
        address, entry = memory.unpack(layout.handler_format, entry)
        if address:
            kind = memory.word(address + layout.type)
            if kind not in is_exception:
                is_exception[kind] = bool(
                    memory.word(kind + layout.type_flags) & layout.subclass_flags["BaseException"]
                )
            if is_exception[kind]:
                return address
        if not entry:
            break
    return 0


def _decode(heap: Heap, address: int) -> Caught:
    message = ""
    frames: list[tuple[str, str, int]] = []
    with suppress(Unreadable):
        message = _message(heap, address)
    with suppress(Unreadable):
        frames += _traceback(heap, heap.memory.word(address + heap.layout.exception_traceback))
    return Caught(_short_name(heap, heap.class_of(address)), message, tuple(reversed(frames)))


def _short_name(heap: Heap, type_address: int) -> str:
    return heap.memory.c_string(heap.memory.word(type_address + heap.layout.type_name)).rpartition(".")[2]


def _message(heap: Heap, address: int) -> str:
    """Return the text of its arguments, without running its `__str__`."""
    arguments = heap.items(heap.memory.word(address + heap.layout.holders["BaseException"][0]))
    if "OSError" in heap.lineage(address):
        arguments += (heap.member(address, "filename"),)
    texts = [heap.string(part, _MESSAGE_LENGTH) for part in arguments if part and heap.is_a(part, "str")]
    # Half of a secret would no longer be recognised and masked.
    return ": ".join(text if len(text) < _MESSAGE_LENGTH else text.rpartition(" ")[0] for text in texts)


def _traceback(heap: Heap, entry: int) -> Iterator[tuple[str, str, int]]:
    code, layout = CodeReader(heap), heap.layout
    for _ in range(_MAX_TRACEBACK):
        if not entry:
            return
        if heap.type_name(entry) != "traceback":
            raise Unreadable
        entry, frame, instruction, line = heap.memory.unpack(layout.traceback_format, entry)
        frame = heap.memory.word(frame + layout.frame_object_data) if layout.frame_object_data else frame
        found = code.frame_at(frame)
        # Since 3.11 the line may be worked out only when someone asks for it.
        yield found.code.name, found.code.file, line if line >= 0 else code.line_at_byte(found, instruction)
