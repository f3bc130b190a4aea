"""Decodes /proc/PID/task/TID/syscall: what a blocked thread asked of the kernel."""

from __future__ import annotations

import os
import platform
import time
from contextlib import suppress
from typing import Any

from hangdoctor.collect.cpython.layouts import GLIBC
from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.model.snapshot import Syscall
from hangdoctor.redact import mask

_NUMBERS = {
    "x86_64": "0 read 1 write 2 open 7 poll 17 read 18 write 19 read 20 writev 23 select 34 pause 35 nanosleep "
    "40 writev 42 connect 43 accept 44 write 45 read 46 writev 47 read 61 wait4 72 fcntl 73 flock 74 writev "
    "128 pause 130 pause 202 futex 219 restart 230 clock_nanosleep 232 epoll 247 waitid 257 openat 270 select "
    "271 ppoll 281 epoll 288 accept",
    "aarch64": "22 epoll 25 fcntl 32 flock 56 openat 63 read 64 write 65 read 66 writev 67 read 68 write 71 writev "
    "72 select 73 ppoll 82 writev 95 waitid 98 futex 101 nanosleep 115 clock_nanosleep 128 restart 133 pause "
    "137 pause 202 accept 203 connect 206 write 207 read 211 writev 212 read 242 accept 260 wait4",
}.get(platform.machine(), "").split()
_CALLS = dict(zip(map(int, _NUMBERS[::2]), _NUMBERS[1::2], strict=True))

_FUTEX_PRIVATE, _FUTEX_REALTIME, _FUTEX_WAIT_BITSET = 0x80, 0x100, 9
_FUTEX_TID_MASK, _HIGHEST_PID = 0x3FFFFFFF, 1 << 22
# Named semaphores, and memory that is shared without a file.
_NOT_FILES = ("/dev/shm/sem.", "/dev/zero", "/memfd:", "/SYSV")
_GIL_INTERVAL_S = 0.006
_MAX_FDS = 256


def decode(line: str, memory: Memory) -> Syscall | None:
    """Return the call that the line shows, or None for a thread that is in none."""
    fields = line.split()
    if len(fields) < 9 or not _CALLS:
        return None
    *arguments, _, counter = (int(field, 16) for field in fields[1:])
    call = _CALLS.get(int(fields[0]), "other")
    if call == "restart":
        call = _restarted(arguments)
    try:
        return _decode(call, arguments, counter, memory)
    except Unreadable:
        return Syscall("other", timed=True)


def registers(line: str) -> tuple[int, int] | None:
    """Return the stack pointer and the program counter of a thread that is in a call."""
    fields = line.split()
    return (int(fields[7], 16), int(fields[8], 16)) if len(fields) == 9 else None


def _restarted(arguments: list[int]) -> str:
    """Tell which timed call a stop has interrupted: the kernel hides its number but keeps its arguments."""
    if arguments[0] < 16:
        return "clock_nanosleep"
    return "futex" if arguments[1] & 0x7F == _FUTEX_WAIT_BITSET and arguments[3] else "poll"


def _decode(call: str, arguments: list[int], counter: int, memory: Memory) -> Syscall:
    first, second, third, fourth, fifth, _ = arguments
    match call:
        case "futex":
            return _futex(arguments, counter, memory)
        case "read" | "accept" | "connect" | "flock":
            return Syscall(call, fds=(first,))
        case "write" | "writev":
            return Syscall("write", fds=(first,))
        case "fcntl":
            return Syscall("flock", fds=(first,))
        case "open" | "openat":
            return Syscall("open", path=mask(memory.c_string(first if call == "open" else second, 1024)))
        case "wait4" | "waitid":
            child = _signed(first) if call == "wait4" else second if first == 1 else 0
            return Syscall("wait", child=child if child > 0 else None)
        case "poll" | "ppoll":
            fds = memory.unpack("i4x" * min(second, _MAX_FDS), first) if second else ()
            return _poll(fds, _milliseconds(third) if call == "poll" else _span(memory, third))
        case "select":
            masks = (memory.read(address, (min(first, 1024) + 7) // 8) for address in (second, third) if address)
            bits = [int.from_bytes(data, "little") for data in masks] if first else []
            fds = tuple(fd for fd in range(min(first, 1024)) if any(word >> fd & 1 for word in bits))
            return _poll(fds, _span(memory, fifth))
        case "epoll":
            seconds = _milliseconds(fourth)
            return Syscall("poll", timed=seconds is not None, remaining_s=seconds, fds=(first,))
        case "nanosleep":
            return Syscall("sleep", timed=True, remaining_s=_span(memory, first))
        case "clock_nanosleep":
            seconds = _span(memory, third)
            if seconds is not None and second & 1:
                seconds -= time.time() if first == 0 else time.monotonic()
            return Syscall("sleep", timed=True, remaining_s=seconds)
    return Syscall(call)


def _futex(arguments: list[int], counter: int, memory: Memory) -> Syscall:
    address, operation, expected, deadline, *_ = arguments
    remaining = _span(memory, deadline)
    bitset = operation & 0x7F == _FUTEX_WAIT_BITSET
    if remaining is not None and bitset:
        remaining -= time.time() if operation & _FUTEX_REALTIME else time.monotonic()
    found: dict[str, Any] = {"futex": "lock" if bitset else "other"}
    if not operation & _FUTEX_PRIVATE:
        found |= _shared_futex(address, expected, memory)
    elif remaining is not None and remaining < _GIL_INTERVAL_S and "python" in _file_name(memory, address):
        found["futex"] = "gil"
    elif not bitset:
        found["library"] = _file_name(memory, counter)
        # A contended pthread mutex holds 2, and its owner's id two ints on.
        with suppress(Unreadable):
            state, owner = memory.unpack(GLIBC[platform.machine()].mutex_format, address)
            if expected == state == 2 and 0 < owner <= _HIGHEST_PID:
                found |= {"futex": "mutex", "owner_tid": owner}
    return Syscall("futex", timed=remaining is not None, remaining_s=remaining, address=address, **found)


def _shared_futex(address: int, expected: int, memory: Memory) -> dict[str, Any]:
    """Tell a semaphore from a mutex that lies in a mapped file, as LMDB's does."""
    path = memory.mapping(address)
    if path.startswith("/") and not path.startswith(_NOT_FILES):
        with suppress(Unreadable):
            state, owner = memory.unpack(GLIBC[platform.machine()].mutex_format, address)
            # A robust mutex has its owner's id in the futex itself.
            if 0 < owner <= _HIGHEST_PID and expected & _FUTEX_TID_MASK == state & _FUTEX_TID_MASK in (2, owner):
                return {"futex": "mutex", "owner_tid": owner, "path": mask(path)}
    return {"futex": "semaphore"}


def _poll(fds: tuple[int, ...], seconds: float | None) -> Syscall:
    name = "poll" if fds else "pause" if seconds is None else "sleep"
    return Syscall(name, timed=seconds is not None, remaining_s=seconds, fds=fds)


def _file_name(memory: Memory, address: int) -> str:
    return os.path.basename(memory.mapping(address))


def _span(memory: Memory, address: int) -> float | None:
    if not address:
        return None
    seconds, nanoseconds = memory.unpack("qq", address)
    return seconds + nanoseconds / 1e9


def _signed(word: int) -> int:
    return (word & 0x7FFFFFFF) - (word & 0x80000000)


def _milliseconds(word: int) -> float | None:
    return _signed(word) / 1000 if _signed(word) >= 0 else None
