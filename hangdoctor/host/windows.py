"""A job on Windows, in a Job Object, which knows every descendant however many parents have ended."""

from __future__ import annotations

import contextlib
import ctypes
import subprocess
import sys
from collections.abc import Mapping, Sequence
from ctypes import wintypes

import psutil

from hangdoctor.host.portable import PortableJob

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
# Without it, a program that asks to leave the Job Object could not start. KILL_ON_JOB_CLOSE is left out on purpose:
# the job must outlive a hangdoctor that breaks.
_BREAKAWAY_OK = 0x800
_ENDED_BY_US = 1
_MAX_PROCESSES = 4096

_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of 64-bit Windows."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", wintypes.DWORD), ("rest", ctypes.c_byte * 124))


class _Members(ctypes.Structure):
    _fields_ = (("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("pids", ctypes.c_size_t * _MAX_PROCESSES))


class WindowsJob(PortableJob):
    """Where the Job Object is refused, orphans are tracked as on any other system."""

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._object = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        limits = _Limits(flags=_BREAKAWAY_OK)
        _kernel.SetInformationJobObject(self._object, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        # Suspended, so that it can have no child before it is inside.
        process = subprocess.Popen(command, env=environment, close_fds=False, creationflags=_CREATE_SUSPENDED)
        handle = wintypes.HANDLE(int(process._handle))  # type: ignore[attr-defined]
        try:
            self._is_inside = bool(_kernel.AssignProcessToJobObject(self._object, handle))
        finally:
            ctypes.WinDLL("ntdll").NtResumeProcess(handle)
        self._adopt(process)

    def kill(self) -> None:
        _kernel.TerminateJobObject(self._object, _ENDED_BY_US)

    def _scan(self) -> None:
        members = _Members()
        arguments = (_PROCESS_ID_LIST, ctypes.byref(members), ctypes.sizeof(members), None)
        if self._is_inside and _kernel.QueryInformationJobObject(self._object, *arguments):
            for pid in members.pids[: members.listed]:
                with contextlib.suppress(psutil.Error):
                    self._seen.add(psutil.Process(pid))
        super()._scan()
