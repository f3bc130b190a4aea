"""A thread that answers the supervisor's requests, for what cannot be read from outside.

It polls a word of the counter file. Waiting on a pipe or a socket instead would tie up one of the job's descriptors.
"""

from __future__ import annotations

import atexit
import gc
import marshal
import os
import sys
from _thread import _local, allocate_lock, get_ident, start_new_thread
from time import monotonic

from .. import protocol
from ..runtime import counters, event_log, lifecycle, prctl
from ..runtime.patching import attempt, observe
from . import fork_warning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..runtime.patching import Patches

# By the kind of request. A handler gets plain data and returns what JSON can hold. It must import nothing.
HANDLERS: dict[str, Callable[[Any], object]] = {}

# The thread polls fast only after a request that says that another will follow.
_SLOW_POLL_S, _FAST_POLL_S, _FAST_FOR_S = 0.25, 0.01, 3.0
_EXIT_TIMEOUT_S = 0.05
_PR_SET_NAME = 15
# The newest Python that py-spy is known to read.
_NEWEST_READABLE = (3, 14)


class _Server:
    def __init__(self, stem: str) -> None:
        self.ident: int | None = None
        self.pid = os.getpid()
        self._stem, self._header = stem, counters.page.header
        # Two locks that are used as events: releasing one sets it.
        self._stop_request, self._stopped = allocate_lock(), allocate_lock()
        self._stop_request.acquire()
        self._stopped.acquire()

    def launch(self) -> None:
        # A thread inherits its mask, so no signal can ever pick this one.
        signals: Any = sys.modules.get("_signal")
        if not hasattr(signals, "pthread_sigmask"):
            self.ident = start_new_thread(self._serve, ())
            return
        mask = signals.pthread_sigmask(signals.SIG_BLOCK, ())
        try:
            signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())
            self.ident = start_new_thread(self._serve, ())
        finally:
            signals.pthread_sigmask(signals.SIG_SETMASK, mask)

    def stop(self, timeout_s: float = 0.0) -> None:
        if self.pid == os.getpid() and self._stop_request.locked():
            self._stop_request.release()
            self._stopped.acquire(True, timeout_s)

    def _serve(self) -> None:
        header, answered, fast_until = self._header, 0, 0.0
        try:
            header[protocol.RESPONDER] = counters.native_id()
            attempt(prctl.prctl, _PR_SET_NAME, protocol.RESPONDER_NAME.encode())
            while not self._stop_request.acquire(True, _FAST_POLL_S if monotonic() < fast_until else _SLOW_POLL_S):
                if header[protocol.REQUEST] != answered:
                    answered = header[protocol.REQUEST]
                    more_follow = attempt(self._answer, answered)
                    fast_until = monotonic() + _FAST_FOR_S if more_follow else 0.0
        except BaseException:
            # Python would print it on the job's stderr.
            pass
        finally:
            header[protocol.RESPONDER] = 0
            self._stopped.release()

    def _answer(self, number: int) -> bool:
        # A collection here would run the job's finalisers on this thread, and can deadlock (CPython gh-106883).
        _paused.append(gc.get_threshold())
        gc.set_threshold(0)
        try:
            return self._exchange(number)
        finally:
            _resume_collector()

    def _exchange(self, number: int) -> bool:
        with open(self._stem + protocol.REQUEST_SUFFIX, "rb", buffering=0) as file:
            asked, kind, argument, follows = marshal.loads(file.readall())
        if asked == number:
            answer = attempt(HANDLERS[kind], argument) if kind in HANDLERS else None
            line = event_log.encode(kind, number, {"answer": answer})
            with open(self._stem + protocol.ANSWER_SUFFIX, "wb", buffering=0) as file:
                file.write(line + b"\n")
        return bool(follows)


class _StopWithThread:
    """Kept in a thread-local, it stops the server when the thread that forked ends, so that the child can exit."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    def __del__(self) -> None:
        try:
            if self._pid == os.getpid():
                # The stopped server stays in `_running`, so that no other starts.
                _running.setdefault(None, _Server("")).stop()
        except Exception:
            pass


# At most one entry: `setdefault` settles a race between two starts without a lock that a fork could copy.
_running: dict[None, _Server] = {}
# The collector's thresholds, while an answer has paused it.
_paused: list[tuple[int, ...]] = []
_forker = _local()
_first_pid = os.getpid()


def start() -> None:
    """Start answering in this process, unless it does already. A forked child does not inherit this."""
    log = event_log.path()
    if _running or log is None or counters.page.header[protocol.EXITING]:
        return
    server = _Server(log.removesuffix(protocol.LOG_SUFFIX))
    if _running.setdefault(None, server) is server:
        attempt(prctl.load)
        # The job may block with the GIL before the thread has run at all, and the supervisor must still ask.
        counters.page.header[protocol.RESPONDER] = protocol.UNKNOWN_TID
        try:
            server.launch()
        except RuntimeError:
            # The limit on threads is reached.
            counters.page.header[protocol.RESPONDER] = 0


def ident() -> int | None:
    """Return the server thread's ident, if there is one."""
    server = _running.get(None)
    return server.ident if server else None


def _start_if_requested(*_: object) -> None:
    if _running or (log := event_log.path()) is None:
        return
    request_file = os.path.join(os.path.dirname(log), protocol.RESPONDERS_WANTED)
    if sys.version_info[:2] > _NEWEST_READABLE or os.access(request_file, os.F_OK):
        start()


def _resume_collector() -> None:
    """Undo the pause, also in a child that was forked during an answer."""
    if _paused and (thresholds := _paused.pop()) and gc.get_threshold()[0] == 0:
        gc.set_threshold(*thresholds)


def _stop() -> None:
    # A thread that wakes while Python finalises is ended by force, which can abort the process (bpo-44434).
    if server := _running.pop(None, None):
        server.stop(_EXIT_TIMEOUT_S)


def _begin() -> None:
    _stop()
    _resume_collector()
    fork_warning.unmute()
    if os.getpid() != _first_pid and getattr(_forker, "pid", None) != os.getpid():
        _forker.pid, _forker.stopper = os.getpid(), _StopWithThread()
    if not _is_about_to_exec():
        _start_if_requested()


def _is_about_to_exec() -> bool:
    """Return whether this is `subprocess` running a `preexec_fn`, which may need to be the only thread."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(protocol.PROBE_FOLDER):
        frame = frame.f_back
    return bool(frame and frame.f_code.co_name == "_execute_child")


def _before_fork() -> None:
    if _running and ident() != get_ident() and not _is_about_to_exec():
        fork_warning.mute()


def _watch_forks(module: Any) -> None:
    if hasattr(module, "register_at_fork"):
        module.register_at_fork(before=lambda: attempt(_before_fork))


lifecycle.ON_BEGIN.append(_begin)
# The first to register runs last, so a job that hangs in a handler of its own still answers.
atexit.register(attempt, _stop)

# The supervisor may ask for the thread after start-up, once py-spy has failed. So look again wherever a hang can begin.
PATCHES: Patches = {
    "os": _watch_forks,
    "threading": lambda threading: observe(threading.Thread, "start", before=_start_if_requested),
    "multiprocessing.process": lambda module: observe(module.BaseProcess, "start", before=_start_if_requested),
    "torch": _start_if_requested,
}
