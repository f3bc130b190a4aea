"""Maps this process's region of the memory that it shares with the supervisor, and keeps no descriptor open."""

from __future__ import annotations

import os
import sys
from os import O_CREAT, O_EXCL, O_RDWR, access, close, dup, fstat, kill, read, stat, write
from os import open as open_fd

from .. import protocol
from ..protocol import REGION_BYTES, STARTED, WORD
from .patching import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_was_imported = "mmap" in sys.modules
import mmap as _mmap  # noqa: E402
from mmap import mmap  # noqa: E402

if not _was_imported:
    # The job may have an mmap.py of its own.
    del sys.modules["mmap"]

_IS_WINDOWS = sys.platform == "win32"
_CAN_DROP_DESCRIPTOR = sys.version_info >= (3, 13)
_NEW_FILE = O_RDWR | O_CREAT | O_EXCL | getattr(os, "O_BINARY", 0)
_MADV_REMOVE = getattr(_mmap, "MADV_REMOVE", 0)
_statvfs: Any = getattr(os, "statvfs", None)
# A process stays silent rather than take the last of the temporary folder.
_ROOM_FOR_THE_JOB = 32 * REGION_BYTES

# Before 3.13 mmap keeps a duplicate, and closes that number when it is freed, whoever owns it by then. So the maps are
# tied into a cycle through a code object, which the collector cannot see, and each duplicate is closed at once.
_never_freed: list[Any] = []
_never_freed.append(attempt.__code__.replace(co_consts=(_never_freed,)))


def attach(address: protocol.Address, pid: int, now_ns: int) -> tuple[mmap, bool] | None:
    """Return an empty region, and whether responders are wanted. None if no supervisor can be reached."""
    found = attempt(_in_memory, address, pid) if address.memory else None
    return found or (attempt(_in_folder, address, pid, now_ns) if address.folder else None)


def _in_memory(address: protocol.Address, pid: int) -> tuple[mmap, bool] | None:
    # Once the supervisor is gone, the same path may lead to anybody's file.
    if stat(address.memory).st_ino != address.inode:
        return None
    fd = open_fd(address.memory, O_RDWR)
    try:
        wanted = read(fd, 1) != b"\0"
        memory = _map(fd, pid * REGION_BYTES)
    finally:
        close(fd)
    if memory[STARTED * WORD : (STARTED + 1) * WORD] != bytes(WORD):
        # Left by the program before an exec, or by an earlier holder of the pid.
        memory.madvise(_MADV_REMOVE)
    return memory, wanted


def _in_folder(address: protocol.Address, pid: int, now_ns: int) -> tuple[mmap, bool] | None:
    if not _IS_WINDOWS:
        try:
            kill(address.supervisor, 0)
        except ProcessLookupError:
            # Nobody would read the file, or delete it.
            return None
        except PermissionError:
            pass
        disk = _statvfs(address.folder)
        if disk.f_bavail * disk.f_frsize < _ROOM_FOR_THE_JOB:
            return None
    fd = open_fd(f"{address.folder}/{pid}-{now_ns}{protocol.REGION_SUFFIX}", _NEW_FILE, 0o600)
    try:
        # A store to a hole in the file would be a SIGBUS once the disk is full.
        if write(fd, bytes(REGION_BYTES)) != REGION_BYTES:
            return None
        return _map(fd, 0), access(f"{address.folder}/{protocol.RESPONDERS_WANTED}", 0)
    finally:
        close(fd)


def _map(fd: int, offset: int) -> mmap:
    if _IS_WINDOWS:
        return mmap(fd, REGION_BYTES)
    if _CAN_DROP_DESCRIPTOR:
        return mmap(fd, REGION_BYTES, offset=offset, trackfd=False)  # type: ignore[call-arg,unused-ignore]
    duplicate = dup(fd)
    close(duplicate)
    memory = mmap(fd, REGION_BYTES, offset=offset)
    _never_freed.append(memory)
    # Another thread may have taken the number meanwhile.
    if fstat(duplicate)[1:3] == fstat(fd)[1:3]:
        close(duplicate)
    return memory
