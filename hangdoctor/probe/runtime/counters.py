"""The process's counters. Counting is a store to shared memory: no system call and no lock."""

from __future__ import annotations

import _thread
import sys

from .. import protocol
from ..protocol import MARKS, WORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mmap import mmap

native_id = getattr(_thread, "get_native_id", _thread.get_ident)
_MODULES_ADDRESS = id(sys.modules)


class Page:
    """The shared region, or private memory while no supervisor listens."""

    __slots__ = ("bytes", "header", "released_phases", "released_slots", "unused_phases", "unused_slots")

    def __init__(self, memory: mmap | None) -> None:
        self.bytes = memoryview(memory or bytearray(protocol.COUNTERS_BYTES))
        self.header = self.words(0, protocol.HEADER_BYTES)
        self.header[protocol.MODULES_ADDRESS] = _MODULES_ADDRESS
        self.header[protocol.SLOTS_USED] = 1
        # Taking the next of these is one step, which no other thread can cut in two.
        self.unused_slots, self.unused_phases = iter(range(1, protocol.SLOTS)), iter(range(protocol.PHASES))
        self.released_slots: list[int] = []
        self.released_phases: list[int] = []

    def words(self, at: int, size: int) -> memoryview:
        return self.bytes[at : at + size].cast("q")

    def slot(self, index: int) -> memoryview:
        return self.words(protocol.SLOTS_AT + index * protocol.SLOT_BYTES, protocol.SLOT_BYTES)


class _Local(_thread._local):
    slot: memoryview | None = None
    index = 0


page = Page(None)
local = _Local()
# A forked child keeps what its parent had: freeing an object makes the kernel copy the page that it lies on.
inherited: list[object] = []


def begin(memory: mmap | None) -> None:
    """Count from zero, in a new region if there is one."""
    global page, local
    inherited.append((page, local))
    page, local = Page(memory), _Local()


def claim_slot() -> memoryview:
    """Return a slot for the calling thread. Callers write `counters.local.slot or counters.claim_slot()`."""
    index = next(page.unused_slots, 0)
    try:
        index = index or page.released_slots.pop(0)
    except IndexError:
        local.slot = page.slot(0)
        return local.slot
    slot = page.slot(index)
    if slot[protocol.TID]:
        shared = page.slot(0)
        for word in range(protocol.ASKED, protocol.SLOT_BYTES // WORD):
            shared[word] += slot[word]
            slot[word] = 0
    slot[protocol.TID] = native_id()
    page.header[protocol.SLOTS_USED] = max(page.header[protocol.SLOTS_USED], index + 1)
    local.slot, local.index = slot, index
    return slot


def release_slot() -> None:
    """Let a later thread have the calling thread's slot. Its counts stay readable until then."""
    if local.index:
        page.released_slots.append(local.index)
        local.slot, local.index = page.slot(0), 0


def mark() -> None:
    """Count one unit of progress that the job declares itself."""
    (local.slot or claim_slot())[MARKS] += 1


def begin_phase(name: str, seconds: float) -> object:
    """Declare that the job may show no progress for so long. Return the token for `end_phase`."""
    text = f"{float(seconds)!r} {name}".encode("utf-8", "replace")[: protocol.PHASE_BYTES]
    owner = page
    try:
        index: int | None = owner.released_phases.pop()
    except IndexError:
        index = next(owner.unused_phases, None)
    if index is None:
        return None
    _write_phase(owner, index, text)
    return [owner, index]


def end_phase(token: object) -> None:
    """End a phase. A token that was used, or that a fork copied, does nothing."""
    if isinstance(token, list) and token and token[0] is page:
        owner, index = token
        token.clear()
        _write_phase(owner, index, b"")
        owner.released_phases.append(index)


def _write_phase(owner: Page, index: int, text: bytes) -> None:
    at = protocol.PHASES_AT + index * protocol.PHASE_BYTES
    owner.bytes[at : at + protocol.PHASE_BYTES] = text.ljust(protocol.PHASE_BYTES, b"\0")
    owner.header[protocol.HAS_PHASES] = 1
