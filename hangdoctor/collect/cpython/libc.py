"""The system calls on another process that Python's `os` lacks (Linux). Like procfs, they neither pause nor wake it."""

from __future__ import annotations

import ctypes
import platform
from array import array
from functools import cache

_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}.get(platform.machine())
# The kernel takes 1,024 ranges in one call, and each is two words.
_MAX_WORDS = 2 * 1024


def robust_list(tid: int) -> int:
    """Return the address of the list of robust futexes that a thread has registered; 0 if that is refused."""
    head, size = ctypes.c_void_p(), ctypes.c_size_t()
    if _GET_ROBUST_LIST:
        _libc().syscall(ctypes.c_long(_GET_ROBUST_LIST), ctypes.c_long(tid), ctypes.byref(head), ctypes.byref(size))
    return head.value or 0


def gather(pid: int, ranges: array[int], size: int) -> bytes | None:
    """Return the bytes of many ranges, each an address and a length, that add up to a size. None if any is refused."""
    data, done = array("B", bytes(size)), 0
    for first in range(0, len(ranges), _MAX_WORDS):
        local = array("Q", (data.buffer_info()[0] + done, size - done))
        remote, count = ranges.buffer_info()[0] + 8 * first, min(len(ranges) - first, _MAX_WORDS) // 2
        done += max(_libc().process_vm_readv(pid, local.buffer_info()[0], 1, remote, count, 0), 0)
    return data.tobytes() if done == size else None


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    pointer, number = ctypes.c_void_p, ctypes.c_ulong
    libc.process_vm_readv.argtypes = ctypes.c_int, pointer, number, pointer, number, number
    libc.process_vm_readv.restype = ctypes.c_ssize_t
    return libc
