"""The job's signal handlers and alarms. Either can end a wait that no thread would, and the kernel shows neither."""

from __future__ import annotations

import sys

from .. import protocol
from ..runtime import counters, event_log, lifecycle, stacks
from ..runtime.patching import hide_frame, observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches

_signal: Any = __import__("_signal")
_getsignal, _getitimer = _signal.getsignal, getattr(_signal, "getitimer", None)
_default_int_handler = _signal.default_int_handler
# The header's words are signed.
_HIGHEST_SIGNAL = min(_signal.NSIG - 1, 63)

_handlers: dict[int, object] = {}
_installed: list[bool] = []
# The job may then have taken `alarm` out of the module already.
_started_late = "signal" in sys.modules


def _note_handler(_: object, number: int, *__: object) -> None:
    number = int.__index__(number) + 0
    handler = _getsignal(number)
    if callable(handler) and handler is not _default_int_handler:
        _handlers[number] = handler
    else:
        _handlers.pop(number, None)
    _publish_handlers()


def _on_signal_call(result: object, number: int, *_: object) -> None:
    _note_handler(result, number)
    if int.__index__(number) == _signal.SIGTERM and event_log.admits("sigterm"):
        event_log.record("sigterm", {"frames": stacks.here()})


def _note_wakeup_fd(_: object, fd: int, *__: object) -> None:
    _handlers[protocol.WAKEUP_FD] = fd


def _publish_handlers() -> None:
    header = counters.page.header
    header[protocol.HANDLERS_ADDRESS] = id(_handlers)
    bits = 0
    for number in list(_handlers):
        bits |= 1 << number - 1 if 0 < number <= _HIGHEST_SIGNAL else 0
    header[protocol.HANDLED_SIGNALS] = bits


def _note_alarm(*_: object) -> None:
    # alarm() and the real-time timer are the same one. The other timers run only while the process does.
    is_pending = _getitimer and _getitimer(_signal.ITIMER_REAL)[0]
    counters.page.header[protocol.ALARM] = 1 if is_pending else protocol.UNKNOWN_ALARM if _started_late else 0


def _begin() -> None:
    if not _installed:
        # `hangdoctor.watch` starts the probe late, and an alarm survives exec.
        _installed.append(True)
        for number in range(1, _HIGHEST_SIGNAL + 1):
            _note_handler(None, number)
    _publish_handlers()
    _note_alarm()


class _Builtin:
    """Stands in for a built-in function. Unlike a Python function, it takes no `self` as an attribute of a class."""

    def __init__(self, function: Any) -> None:
        self._function = function
        # It is pickled by this name, and `_signal` still has the original.
        vars(self).update(__module__="signal", __doc__=function.__doc__, __wrapped__=function.__wrapped__)
        vars(self).update(__name__=function.__name__, __qualname__=function.__name__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._function(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    def __reduce__(self) -> str:
        return str(self._function.__name__)


def _watch_signal(module: Any) -> None:
    for name, note in (("set_wakeup_fd", _note_wakeup_fd), ("alarm", _note_alarm), ("setitimer", _note_alarm)):
        if hasattr(module, name):
            observe(module, name, after=note)
            setattr(module, name, _Builtin(getattr(module, name)))


lifecycle.ON_BEGIN.append(_begin)
PATCHES: Patches = {
    "signal": _watch_signal,
    # `signal.signal` looks this up at each call, so it is seen through every reference.
    "_signal": lambda module: observe(module, "signal", after=_on_signal_call),
}
