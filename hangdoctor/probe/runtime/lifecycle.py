"""The start and the end of one process's records."""

from __future__ import annotations

import atexit
import os
import sys
from time import time_ns

from .. import protocol
from ..hooks import exceptions
from . import counters, event_log, ownership, prctl
from .patching import attempt, observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .patching import Patches

_PR_SET_PTRACER = 0x59616D61
_MAY_HAVE_YAMA = sys.platform == "linux" and (
    os.path.isdir("/proc/sys/kernel/yama") or not os.path.isdir("/proc/sys/kernel")
)

# Called whenever records start afresh: at installation, and in the child after each fork.
ON_BEGIN: list[Callable[[], None]] = []

_channel: tuple[str, int] | None = None


def begin(folder: str, supervisor: int) -> None:
    """Start this process's files in a channel's folder."""
    global _channel
    _channel = (folder, supervisor)
    ownership.begin(folder)
    restart()


def stop() -> None:
    """Record nothing from now on."""
    global _channel
    _channel = None
    restart()


def restart() -> None:
    """Drop the records so far, which after a fork are the parent's, and start new ones."""
    event_log.begin(None)
    earlier = counters.page
    try:
        if _channel:
            attempt(_admit_tracer, _channel[1])
            attempt(_open_files, *_channel)
    finally:
        if counters.page is earlier:
            counters.begin(None)
    for callback in ON_BEGIN:
        attempt(callback)


def _open_files(folder: str, supervisor: int) -> None:
    if sys.platform != "win32":
        try:
            os.kill(supervisor, 0)
        except ProcessLookupError:
            # Nobody would read the files, or delete them.
            return
        except PermissionError:
            pass
    stem = os.path.join(folder, f"{os.getpid()}-{time_ns()}")
    counters.begin(stem + protocol.COUNTERS_SUFFIX)
    event_log.begin(stem + protocol.LOG_SUFFIX)
    python = ".".join(map(str, sys.version_info[:3]))
    cwd, program = attempt(os.getcwd) or "", attempt(ownership.program) or []
    event_log.record("start", {"parent": os.getppid(), "python": python, "cwd": cwd, "program": program})


def _admit_tracer(supervisor: int) -> None:
    # Under Yama only ancestors may read a process, and py-spy is the supervisor's child. Not inherited by a fork.
    if _MAY_HAVE_YAMA:
        prctl.load()
        prctl.prctl(_PR_SET_PTRACER, supervisor)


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


def _watch_atexit(_: object) -> None:
    register = atexit.register

    def stay_ahead(*_: object) -> None:
        # Handlers run last in, first out. With threading imported, its shutdown comes before any of them.
        if "threading" not in sys.modules:
            register(attempt, _interpreter_exits)

    register(attempt, _interpreter_exits)
    observe(atexit, "register", after=stay_ahead)


PATCHES: Patches = {
    "atexit": _watch_atexit,
    "threading": lambda threading: observe(threading, "_shutdown", before=_interpreter_exits),
}
