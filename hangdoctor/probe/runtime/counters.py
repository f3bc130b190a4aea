"""The process's counter file. Counting is a store to shared memory: no system call and no lock."""

from __future__ import annotations

import _thread
import os
import sys

from .. import protocol
from ..protocol import MARKS, WORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_shadows_a_file = "mmap" not in sys.modules
from mmap import mmap  # noqa: E402

if _shadows_a_file:
    # The job may have an mmap.py of its own.
    del sys.modules["mmap"]

native_id = getattr(_thread, "get_native_id", _thread.get_ident)


class Page:
    """The mapped file, or private memory while no supervisor listens."""

    def __init__(self, memory: mmap | bytearray) -> None:
        self.bytes = memoryview(memory)
        self.header = self.words(0, protocol.HEADER_BYTES)
        self.shared_slot = self.words(protocol.SLOTS_AT, protocol.SLOT_BYTES)
        self.free_slots = list(range(1, protocol.SLOTS))
        self.free_phases = list(range(protocol.PHASES))
        self.header[protocol.MODULES_ADDRESS] = id(sys.modules)
        self.header[protocol.SLOTS_USED] = 1

    def words(self, at: int, size: int) -> memoryview:
        return self.bytes[at : at + size].cast("q")


class _Local(_thread._local):
    slot: memoryview | None = None
    index = 0


page = Page(bytearray(protocol.COUNTERS_BYTES))
local = _Local()


def begin(path: str | None) -> None:
    """Count from zero, in a new file if there is a path. The old map is left alone: after a fork it is the parent's."""
    global page, local
    page, local = Page(_map_new_file(path) if path else bytearray(protocol.COUNTERS_BYTES)), _Local()


def _map_new_file(path: str) -> mmap:
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    try:
        # A store to a hole in the file would be a SIGBUS once the disk is full.
        if os.write(fd, bytes(protocol.COUNTERS_BYTES)) != protocol.COUNTERS_BYTES:
            raise OSError("no space for the counter file")
        return _map_without_descriptor(fd)
    finally:
        os.close(fd)


def _map_without_descriptor(fd: int) -> mmap:
    if sys.platform == "win32":
        return mmap(fd, protocol.COUNTERS_BYTES)
    if sys.version_info >= (3, 13):
        return mmap(fd, protocol.COUNTERS_BYTES, trackfd=False)
    # Before 3.13 mmap keeps a duplicate, and closes that number when it is freed, whoever owns it by then. So the map
    # is tied into a cycle through a code object, which the collector cannot see, and the duplicate is closed now.
    duplicate = os.dup(fd)
    os.close(duplicate)
    memory = mmap(fd, protocol.COUNTERS_BYTES)
    cycle: list[Any] = [memory]
    cycle.append(begin.__code__.replace(co_consts=(cycle,)))
    if os.path.sameopenfile(fd, duplicate):
        os.close(duplicate)
    return memory


def claim_slot() -> memoryview:
    """Return a slot for the calling thread. Callers write `counters.local.slot or counters.claim_slot()`."""
    try:
        index = page.free_slots.pop(0)
    except IndexError:
        local.slot = page.shared_slot
        return local.slot
    slot = page.words(protocol.SLOTS_AT + index * protocol.SLOT_BYTES, protocol.SLOT_BYTES)
    for word in range(protocol.ASKED, protocol.SLOT_BYTES // WORD):
        page.shared_slot[word] += slot[word]
        slot[word] = 0
    slot[protocol.TID] = native_id()
    page.header[protocol.SLOTS_USED] = max(page.header[protocol.SLOTS_USED], index + 1)
    local.slot, local.index = slot, index
    return slot


def release_slot() -> None:
    """Let a later thread have the calling thread's slot. Its counts stay readable until then."""
    if local.index:
        page.free_slots.append(local.index)
        local.slot, local.index = page.shared_slot, 0


def mark() -> None:
    """Count one unit of progress that the job declares itself."""
    (local.slot or claim_slot())[MARKS] += 1


def begin_phase(name: str, seconds: float) -> object:
    """Declare that the job may show no progress for so long. Return the token for `end_phase`."""
    text = f"{float(seconds)!r} {name}".encode("utf-8", "replace")[: protocol.PHASE_BYTES]
    owner = page
    try:
        index = owner.free_phases.pop()
    except IndexError:
        return None
    _write_phase(owner, index, text)
    return [owner, index]


def end_phase(token: object) -> None:
    """End a phase. A token that was used, or that a fork copied, does nothing."""
    if isinstance(token, list) and token and token[0] is page:
        owner, index = token
        token.clear()
        _write_phase(owner, index, b"")
        owner.free_phases.append(index)


def _write_phase(owner: Page, index: int, text: bytes) -> None:
    at = protocol.PHASES_AT + index * protocol.PHASE_BYTES
    owner.bytes[at : at + protocol.PHASE_BYTES] = text.ljust(protocol.PHASE_BYTES, b"\0")
    owner.header[protocol.HAS_PHASES] = 1


def leave_last_words(line: bytes) -> None:
    """Keep one log line where writing needs no descriptor and no disk space."""
    if len(line) <= protocol.LAST_WORDS_BYTES:
        page.bytes[protocol.LAST_WORDS_AT : protocol.LAST_WORDS_AT + len(line)] = line
        page.header[protocol.LAST_WORDS_LENGTH] = len(line)
