"""Queues and pipes: who uses each, the items that they deliver, and the items that a feeder loses."""

from __future__ import annotations

import _thread
from _thread import get_ident
from _weakref import ref
from os import fstat
from sys import _getframe
from time import time

from ..protocol import ITEMS
from ..runtime import counters, event_log, lifecycle, stacks
from ..runtime.patching import attempt, hide_frame, in_both_multiprocessings, observe, replace
from . import exceptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..runtime.patching import Function, Patches

# What a call means, by the module that makes it. Pools count their results themselves, and the rest of their traffic
# goes on in a job that is stuck. A loader's queues are known without a record. Handshakes use a new connection each.
_DELIVERY, _PLUMBING, _LOADER, _HANDSHAKE = range(4)
_CALLERS = {
    f"{package}.{module}": meaning
    for package in ("multiprocessing", "multiprocess")
    for module, meaning in (("pool", _PLUMBING), ("managers", _HANDSHAKE), ("resource_sharer", _HANDSHAKE))
}
_CALLERS |= dict.fromkeys(("concurrent.futures.process", "concurrent.futures.thread", "logging.handlers"), _PLUMBING)
_CALLERS |= dict.fromkeys(
    (
        "torch.utils.data.dataloader",
        "torch.utils.data._utils.worker",
        "torch.utils.data._utils.pin_memory",
        "torchdata.stateful_dataloader.stateful_dataloader",
        "torchdata.stateful_dataloader.worker",
    ),
    _LOADER,
)
_HANDSHAKES = frozenset(name for name, meaning in _CALLERS.items() if meaning == _HANDSHAKE)
_REMEMBERED = 1024
_FILE_TYPE, _SOCKET = 0o170000, 0o140000


class _Feeding(_thread._local):
    # In a feeder thread, the writing end of the queue that it serves.
    writer: object = None

    def resource(self) -> str:
        return "" if self.writer is None else attempt(resource_of, self.writer) or ""


class _Seen(_thread._local):
    """The queues that a thread has used, by id, and whether its `get` delivers an item to the job.

    The weak reference tells a queue from a later one at the same address.
    """

    def __init__(self) -> None:
        self.put: dict[int, tuple[Callable[[], object], bool]] = {}
        self.get: dict[int, tuple[Callable[[], object], bool]] = {}


feeding, _seen = _Feeding(), _Seen()


def _forget_uses() -> None:
    global _seen
    counters.inherited.append(_seen)
    _seen = _Seen()


lifecycle.ON_BEGIN.append(_forget_uses)


def resource_of(carrier: Any) -> str:
    """Return the identity of a queue or connection: the kernel's if it has one, which is equal between processes."""
    attributes = vars(carrier)
    # A process may have closed the end that it does not use.
    ends = [attributes[name] for name in ("_reader", "_writer") if name in attributes] or [carrier]
    for end in ends:
        fd = getattr(end, "_handle", None)
        if type(fd) is int and (status := attempt(fstat, fd)):
            return f"{'socket' if status.st_mode & _FILE_TYPE == _SOCKET else 'pipe'}:[{status.st_ino}]"
    return f"object:{id(carrier)}"


def _note_call(carrier: object, action: str) -> bool:
    """Record a thread's first use of a queue, and return whether the call delivers an item to the job."""
    try:
        # Above this frame are `attempt` and the method's wrapper.
        caller = _getframe(3)
        meaning = _CALLERS.get(caller.f_globals.get("__name__", ""), _DELIVERY)
    except ValueError:
        # Called from C, as a thread's first frame or an exit handler.
        meaning = _DELIVERY
    delivers = action == "get" and meaning == _DELIVERY
    # A use that finds no room in the log is tried again at the next call.
    if meaning == _HANDSHAKE or (meaning != _LOADER and not event_log.admits("usage")):
        return delivers
    seen = _seen.get if action == "get" else _seen.put
    if len(seen) > _REMEMBERED:
        seen.clear()
    seen[id(carrier)] = ref(carrier), delivers
    if meaning != _LOADER:
        resource, frames = resource_of(carrier), stacks.here()
        fields = {"resource": resource, "action": action, "thread_ident": get_ident(), "frames": frames, "at": time()}
        event_log.record("usage", fields, f"{resource} {action} {get_ident()}", ("frames",))
    return delivers


def _wrap_put(original: Function) -> Function:
    def send(self: object, /, *args: Any, **kwargs: Any) -> Any:
        try:
            known = _seen.put.get(id(self))
            if known is None or known[0]() is not self:
                attempt(_note_call, self, "put")
            return original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    # The same for a loader's queues, in half the time: no arguments are packed.
    def put(self: object, obj: object, block: bool = True, timeout: float | None = None) -> Any:
        try:
            known = _seen.put.get(id(self))
            if known is None or known[0]() is not self:
                attempt(_note_call, self, "put")
            return original(self, obj, block, timeout)
        except BaseException as error:
            hide_frame(error)
            raise

    return put if _parameters(put) == attempt(_parameters, original) else send


def _wrap_get(original: Function) -> Function:
    def receive(self: object, /, *args: Any, **kwargs: Any) -> Any:
        try:
            known = _seen.get.get(id(self))
            delivers = known[1] if known and known[0]() is self else attempt(_note_call, self, "get")
            result = original(self, *args, **kwargs)
            if delivers:
                (counters.local.slot or counters.claim_slot())[ITEMS] += 1
            return result
        except BaseException as error:
            hide_frame(error)
            raise

    def get(self: object, block: bool = True, timeout: float | None = None) -> Any:
        try:
            known = _seen.get.get(id(self))
            delivers = known[1] if known and known[0]() is self else attempt(_note_call, self, "get")
            result = original(self, block, timeout)
            if delivers:
                (counters.local.slot or counters.claim_slot())[ITEMS] += 1
            return result
        except BaseException as error:
            hide_frame(error)
            raise

    return get if _parameters(get) == attempt(_parameters, original) else receive


# These two run for every tensor that a worker hands over, on a new connection each time.
def _wrap_send(original: Function) -> Function:
    def send(self: object, obj: object) -> Any:
        try:
            known = _seen.put.get(id(self))
            if known is None or known[0]() is not self:
                caller = _getframe().f_back
                if not (caller and caller.f_globals.get("__name__") in _HANDSHAKES):
                    attempt(_note_call, self, "put")
            return original(self, obj)
        except BaseException as error:
            hide_frame(error)
            raise

    return send


def _wrap_recv(original: Function) -> Function:
    def recv(self: object) -> Any:
        try:
            known = _seen.get.get(id(self))
            if known and known[0]() is self:
                delivers = known[1]
            else:
                caller = _getframe().f_back
                is_handshake = caller and caller.f_globals.get("__name__") in _HANDSHAKES
                delivers = not is_handshake and bool(attempt(_note_call, self, "get"))
            result = original(self)
            if delivers:
                (counters.local.slot or counters.claim_slot())[ITEMS] += 1
            return result
        except BaseException as error:
            hide_frame(error)
            raise

    return recv


def _parameters(function: Function) -> tuple[object, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount], code.co_kwonlyargcount, function.__defaults__


def _wrap_feed(original: Function) -> Function:
    def feed(*args: Any) -> None:
        try:
            original(*(attempt(_with_recording_handler, args) or args))
        except BaseException as error:
            hide_frame(error)
            raise

    return feed


def _with_recording_handler(args: tuple[Any, ...]) -> tuple[Any, ...]:
    # The handler is an argument, so this also covers subclasses that override `_on_queue_feeder_error`.
    feeding.writer = args[2].__self__
    handler = args[-2]
    if handler.__name__ != "_on_queue_feeder_error":
        return args

    def record_and_handle(error: BaseException, item: object) -> None:
        attempt(exceptions.record, "feeder", error, feeding.resource())
        handler(error, item)

    return (*args[:-2], record_and_handle, args[-1])


def _feeder_gives_up(_: str, error: object = None, *__: object) -> None:
    # Once its process is exiting, a feeder that fails only logs this, below the default level, and ends.
    if feeding.writer is not None and isinstance(error, BaseException):
        exceptions.record("feeder", error, feeding.resource())


def _count_managed_item(_: object, proxy: Any, method: str, *__: object) -> None:
    if method in ("get", "get_nowait") and proxy._token.typeid.endswith("Queue"):
        (counters.local.slot or counters.claim_slot())[ITEMS] += 1


def _watch_queue(module: Any) -> None:
    for name in ("Queue", "JoinableQueue", "SimpleQueue"):
        owner = getattr(module, name, None)
        # queue.SimpleQueue is written in C.
        if owner is not None and owner.__module__ == module.__name__:
            replace(owner, "put", _wrap_put)
            replace(owner, "get", _wrap_get)


def _watch_process_queues(module: Any) -> None:
    _watch_queue(module)
    replace(module.Queue, "_feed", _wrap_feed)
    observe(module, "info", before=_feeder_gives_up)


def _watch_connection(module: Any) -> None:
    replace(module._ConnectionBase, "send", _wrap_send)
    replace(module._ConnectionBase, "recv", _wrap_recv)


PATCHES: Patches = in_both_multiprocessings(
    {
        "queue": _watch_queue,
        "multiprocessing.queues": _watch_process_queues,
        "multiprocessing.connection": _watch_connection,
        "multiprocessing.managers": lambda module: observe(module.BaseProxy, "_callmethod", after=_count_managed_item),
    }
)
