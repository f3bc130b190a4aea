"""The start and the end of one process's records."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from atexit import register
from os import getcwd, getpid, getppid
from sys import modules
from time import time_ns

from .. import protocol
from ..hooks import exceptions
from . import counters, event_log, ownership, prctl, region
from .patching import attempt, observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .patching import Patches

_PR_SET_PTRACER = 0x59616D61
_MAY_HAVE_YAMA = sys.platform == "linux" and (
    os.path.isdir("/proc/sys/kernel/yama") or not os.path.isdir("/proc/sys/kernel")
)
_PYTHON = ".".join(map(str, sys.version_info[:3]))

# Called whenever records start afresh: at installation, and in the child after each fork.
ON_BEGIN: list[Callable[[], None]] = []
# The thread that this process began with, and its id in the kernel.
main_ident, main_tid = get_ident(), counters.native_id()
if (_main := getattr(modules.get("threading"), "_main_thread", None)) is not None:
    main_ident, main_tid = _main.ident, _main.native_id

_address: protocol.Address | None = None
# A forked child runs the same program, and repeats its parent's first event.
_start = b""


def begin(address: protocol.Address | None) -> None:
    """Start this process's records for a supervisor, or with None record nothing from now on."""
    global _address, _start
    _address = address
    if address:
        ownership.begin(address.packages)
        cwd, program = attempt(getcwd) or "", attempt(ownership.program) or []
        _start = attempt(event_log.packed, {"python": _PYTHON, "cwd": cwd, "program": program}) or b""
        if _MAY_HAVE_YAMA:
            attempt(prctl.load)
    _restart()


def begin_in_forked_child() -> None:
    """Drop the parent's records, and start new ones."""
    global main_ident, main_tid
    main_ident, main_tid = get_ident(), counters.native_id()
    _restart()


def _restart() -> None:
    memory, responder_wanted, now = None, False, time_ns()
    try:
        if _address:
            memory, responder_wanted = region.attach(_address, getpid(), now) or (None, False)
    finally:
        counters.begin(memory)
        event_log.begin(memory)
    if memory and _address:
        # Under Yama only ancestors may read a process, and py-spy is the supervisor's child. Not inherited by a fork.
        if _MAY_HAVE_YAMA:
            attempt(prctl.prctl, _PR_SET_PTRACER, _address.supervisor)
        event_log.record("start", _start)
        header = counters.page.header
        header[protocol.RESPONDER_WANTED] = responder_wanted
        header[protocol.PARENT] = getppid()
        # An alarm is possible until the callbacks have looked.
        header[protocol.ALARM] = protocol.UNKNOWN_ALARM
        header[protocol.STARTED] = now
    for callback in ON_BEGIN:
        attempt(callback)


def begin_exit() -> None:
    """Note that the process has done its work, and only cleans up from here on."""
    counters.page.header[protocol.EXITING] = 1


def _interpreter_exits() -> None:
    if counters.page.header[protocol.EXITING]:
        return
    # Python leaves an uncaught exception here, so sys.excepthook can stay the job's. So do pytest and IPython with
    # ones that they caught, but those tracebacks do not start in the main module.
    error, entry = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if error is not None and (entry is None or entry.tb_frame.f_back is None):
        module = entry.tb_frame.f_globals.get("__name__") if entry else "__main__"
        if module in ("__main__", "runpy"):
            attempt(exceptions.record, "process", error)
    begin_exit()


def _watch_atexit(atexit: object) -> None:
    def stay_ahead(*_: object) -> None:
        # Handlers run last in, first out. With threading imported, its shutdown comes before any of them.
        if "threading" not in modules:
            register(attempt, _interpreter_exits)

    register(attempt, _interpreter_exits)
    observe(atexit, "register", after=stay_ahead)


PATCHES: Patches = {
    "atexit": _watch_atexit,
    "threading": lambda threading: observe(threading, "_shutdown", before=_interpreter_exits),
}
