"""A thread that answers the supervisor's requests, for what cannot be read from outside.

In a rank it also takes the readings that show who waits for whom.

It polls a word of the shared region. Waiting on a pipe or a socket instead would tie up one of the job's descriptors.
"""

from __future__ import annotations

import sys
from _thread import _local, allocate_lock, get_ident, start_new_thread
from atexit import register
from gc import get_threshold, set_threshold
from marshal import dumps, loads
from os import getpid
from time import monotonic

from .. import protocol
from ..runtime import counters, event_log, lifecycle, prctl, stacks
from ..runtime.patching import attempt
from . import fork_warning, rank_readings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..runtime.patching import Patches

# By the kind of request. A handler gets plain data and returns plain data. It must import nothing.
HANDLERS: dict[str, Callable[[Any], Any]] = {}

# The thread polls fast only after a request that says that another will follow.
_SLOW_POLL_S, _FAST_POLL_S, _FAST_FOR_S = 0.25, 0.01, 3.0
_EXIT_TIMEOUT_S = 0.05
_PR_SET_NAME = 15
# The newest Python that py-spy is known to read.
_NEWEST_READABLE = (3, 15)
_IS_TOO_NEW = sys.version_info[:2] > _NEWEST_READABLE
_signal: Any = __import__("_signal")
_sigmask, _ALL_SIGNALS = getattr(_signal, "pthread_sigmask", None), _signal.valid_signals()


class _Server:
    def __init__(self) -> None:
        self.ident: int | None = None
        self.pid = getpid()
        self._bytes, self._header = counters.page.bytes, counters.page.header
        self._readings = rank_readings.Readings(counters.page)
        # Two locks that are used as events: releasing one sets it.
        self._stop_request, self._stopped = allocate_lock(), allocate_lock()
        self._stop_request.acquire()
        self._stopped.acquire()

    def launch(self) -> None:
        # A thread inherits its mask, so no signal can ever pick this one.
        if _sigmask is None:
            self.ident = start_new_thread(self._serve, ())
            return
        mask = _sigmask(_signal.SIG_BLOCK, ())
        try:
            _sigmask(_signal.SIG_BLOCK, _ALL_SIGNALS)
            self.ident = start_new_thread(self._serve, ())
        finally:
            _sigmask(_signal.SIG_SETMASK, mask)

    def stop(self, timeout_s: float = 0.0) -> None:
        if self.pid == getpid() and self._stop_request.locked():
            self._stop_request.release()
            self._stopped.acquire(True, timeout_s)

    def _serve(self) -> None:
        header, answered, fast_until = self._header, 0, 0.0
        try:
            header[protocol.RESPONDER] = counters.native_id()
            attempt(prctl.prctl, _PR_SET_NAME, protocol.RESPONDER_NAME.encode())
            while True:
                poll_s = _FAST_POLL_S if monotonic() < fast_until else _SLOW_POLL_S
                if self._stop_request.acquire(True, self._readings.rest_s(poll_s)):
                    break
                if self._readings.is_due():
                    self._take_reading()
                if header[protocol.REQUEST] != answered:
                    answered = header[protocol.REQUEST]
                    more_follow = self._answer(answered)
                    fast_until = monotonic() + _FAST_FOR_S if more_follow else 0.0
        except BaseException:
            # Python would print it on the job's stderr.
            pass
        finally:
            header[protocol.RESPONDER] = 0
            self._stopped.release()

    def _take_reading(self) -> None:
        _pause_collector()
        try:
            self._readings.take()
        finally:
            _resume_collector()

    def _answer(self, number: int) -> bool:
        _pause_collector()
        try:
            asked, kind, argument, follows = loads(self._bytes[protocol.REQUEST_AT : protocol.ANSWER_AT])
            if asked != number:
                return False
            answer = dumps(HANDLERS[kind](argument), protocol.MARSHAL_SMALL)
            self._bytes[protocol.ANSWER_AT : protocol.ANSWER_AT + len(answer)] = answer
        except Exception:
            # That covers an answer that is too long. No signal handler runs on this thread.
            answer, follows = b"", False
        finally:
            _resume_collector()
        self._header[protocol.ANSWER_LENGTH] = len(answer)
        self._header[protocol.ANSWERED] = number
        return bool(follows)


class _StopWithThread:
    """Kept in a thread-local, it stops the server when the thread that forked ends, so that the child can exit."""

    def __init__(self) -> None:
        self._pid = getpid()

    def __del__(self) -> None:
        try:
            if self._pid == getpid():
                # The stopped server stays in `_running`, so that no other starts.
                _running.setdefault(None, _Server()).stop()
        except Exception:
            pass


# At most one entry: `setdefault` settles a race between two starts without a lock that a fork could copy.
_running: dict[None, _Server] = {}
# The collector's thresholds, while an answer or a reading has paused it.
_paused: list[tuple[int, ...]] = []
_forker = _local()
# The thread whose end is the end of the process: the one that Python started with.
_first_thread = lifecycle.main_ident


def start() -> None:
    """Start answering in this process, unless it does already. A forked child does not inherit this."""
    if _running or not event_log.is_on() or counters.page.header[protocol.EXITING]:
        return
    server = _Server()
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


def start_if_wanted(*_: object) -> None:
    """The supervisor may want the thread only once py-spy has failed, so this is called wherever a hang can begin."""
    if _IS_TOO_NEW or counters.page.header[protocol.RESPONDER_WANTED]:
        start()


def _pause_collector() -> None:
    # A collection would run the job's finalisers on this thread, and can deadlock (CPython gh-106883).
    _paused.append(get_threshold())
    set_threshold(0)


def _resume_collector() -> None:
    """Undo the pause, also in a child that was forked during an answer."""
    if _paused and (thresholds := _paused.pop()) and get_threshold()[0] == 0:
        set_threshold(*thresholds)


def _stop() -> None:
    # A thread that wakes while Python finalises is ended by force, which can abort the process (bpo-44434).
    if server := _running.pop(None, None):
        server.stop(_EXIT_TIMEOUT_S)


def _begin() -> None:
    if _running:
        _stop()
        _resume_collector()
        fork_warning.unmute()
    if lifecycle.main_ident != _first_thread and getattr(_forker, "pid", None) != getpid():
        _forker.pid, _forker.stopper = getpid(), _StopWithThread()
    if (_IS_TOO_NEW or counters.page.header[protocol.RESPONDER_WANTED]) and not _is_about_to_exec():
        start()


def _is_about_to_exec() -> bool:
    """Return whether this is `subprocess` running a `preexec_fn`, which may need to be the only thread."""
    frame = stacks.caller()
    return bool(frame and frame.f_code.co_name == "_execute_child")


def before_fork() -> None:
    if _running and ident() != get_ident() and not _is_about_to_exec():
        fork_warning.mute()


lifecycle.ON_BEGIN.append(_begin)
# The first to register runs last, so a job that hangs in a handler of its own still answers.
register(attempt, _stop)

PATCHES: Patches = {"torch": start_if_wanted}
