"""Queues and pipes: who uses each, the items that they deliver, and the items that a feeder loses."""

from __future__ import annotations

import _thread
import os
import stat
import sys
from _thread import get_ident
from _weakref import ref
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

# What a call means, by the module that makes it. Pools and loaders count their results themselves, and the rest of
# their traffic goes on in a job that is stuck. Handshakes use a new connection each, which is not worth a record.
_DELIVERY, _PLUMBING, _HANDSHAKE = range(3)
_CALLERS = {
    f"{package}.{module}": meaning
    for package in ("multiprocessing", "multiprocess")
    for module, meaning in (("pool", _PLUMBING), ("managers", _HANDSHAKE), ("resource_sharer", _HANDSHAKE))
} | dict.fromkeys(
    (
        "concurrent.futures.process",
        "concurrent.futures.thread",
        "logging.handlers",
        "torch.utils.data.dataloader",
        "torch.utils.data._utils.worker",
        "torch.utils.data._utils.pin_memory",
        "torchdata.stateful_dataloader.stateful_dataloader",
        "torchdata.stateful_dataloader.worker",
    ),
    _PLUMBING,
)


class _Feeding(_thread._local):
    # In a feeder thread, the queue that it serves.
    resource = ""


feeding = _Feeding()
# By (id(queue), thread, action). The weak reference tells a queue from a later one at the same address.
_used: dict[tuple[int, int, str], Callable[[], object]] = {}
# By id(queue): a queue and thread whose further calls need no note. A loader makes two such calls for each batch.
_routine: dict[str, dict[int, tuple[Callable[[], object], int]]] = {"put": {}, "get": {}}


def _forget_uses() -> None:
    _used.clear()
    for table in _routine.values():
        table.clear()


lifecycle.ON_BEGIN.append(_forget_uses)


def resource_of(carrier: Any) -> str:
    """Return the identity of a queue or connection: the kernel's if it has one, which is equal between processes."""
    attributes = vars(carrier)
    try:
        if "_reader" in attributes:
            # A process may have closed the end that it does not use.
            reader = attributes["_reader"]
            status = os.fstat((attributes["_writer"] if reader.closed else reader).fileno())
        else:
            status = os.fstat(attributes["_handle"])
    except (KeyError, OSError, TypeError):
        return f"object:{id(carrier)}"
    return f"{'socket' if stat.S_ISSOCK(status.st_mode) else 'pipe'}:[{status.st_ino}]"


def _record_use(carrier: object, action: str) -> None:
    if len(_used) > 4096:
        _forget_uses()
    _used[id(carrier), get_ident(), action] = ref(carrier)
    if event_log.admits("usage"):
        resource, frames = resource_of(carrier), stacks.here()
        fields = {"resource": resource, "action": action, "thread_ident": get_ident(), "frames": frames, "at": time()}
        event_log.record("usage", fields, f"{resource} {action} {get_ident()}", stacks.site(frames))


def _note_call(carrier: object, action: str) -> bool:
    """Record a thread's first use of a queue, and return whether the call delivers an item to the job."""
    try:
        meaning = _CALLERS.get(sys._getframe(2).f_globals.get("__name__", ""), _DELIVERY)
    except ValueError:
        # Called from C, as a thread's first frame or an exit handler.
        meaning = _DELIVERY
    if meaning == _HANDSHAKE:
        return False
    known = _used.get((id(carrier), get_ident(), action))
    if known is None or known() is not carrier:
        attempt(_record_use, carrier, action)
    elif action == "put" or meaning == _PLUMBING:
        _routine[action][id(carrier)] = known, get_ident()
    return action == "get" and meaning == _DELIVERY


def _watch_transfer(owner: type, method: str, action: str) -> None:
    routine = _routine[action]

    def wrap(original: Function) -> Function:
        def transfer(self: object, /, *args: Any, **kwargs: Any) -> Any:
            try:
                delivers = _note_call(self, action)
                result = original(self, *args, **kwargs)
                if delivers:
                    (counters.local.slot or counters.claim_slot())[ITEMS] += 1
                return result
            except BaseException as error:
                hide_frame(error)
                raise

        # The same for a loader's queues, in a third of the time: no packing of arguments, no look at the caller.
        def put(self: object, obj: object, block: bool = True, timeout: float | None = None) -> Any:
            try:
                known = routine.get(id(self))
                if known is None or known[0]() is not self or known[1] != get_ident():
                    _note_call(self, action)
                return original(self, obj, block, timeout)
            except BaseException as error:
                hide_frame(error)
                raise

        def get(self: object, block: bool = True, timeout: float | None = None) -> Any:
            try:
                known = routine.get(id(self))
                if (known and known[0]() is self and known[1] == get_ident()) or not _note_call(self, action):
                    return original(self, block, timeout)
                result = original(self, block, timeout)
                (counters.local.slot or counters.claim_slot())[ITEMS] += 1
                return result
            except BaseException as error:
                hide_frame(error)
                raise

        exact: Function = put if action == "put" else get
        return exact if _parameters(exact) == attempt(_parameters, original) else transfer

    replace(owner, method, wrap)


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
    resource = feeding.resource = resource_of(args[2].__self__)
    handler = args[-2]
    if handler.__name__ != "_on_queue_feeder_error":
        return args

    def record_and_handle(error: BaseException, item: object) -> None:
        attempt(exceptions.record, "feeder", error, resource)
        handler(error, item)

    return (*args[:-2], record_and_handle, args[-1])


def _feeder_gives_up(_: str, error: object = None, *__: object) -> None:
    # Once its process is exiting, a feeder that fails only logs this, below the default level, and ends.
    if feeding.resource and isinstance(error, BaseException):
        exceptions.record("feeder", error, feeding.resource)


def _count_managed_item(_: object, proxy: Any, method: str, *__: object) -> None:
    if method in ("get", "get_nowait") and proxy._token.typeid.endswith("Queue"):
        (counters.local.slot or counters.claim_slot())[ITEMS] += 1


def _watch_queue(module: Any) -> None:
    for name in ("Queue", "JoinableQueue", "SimpleQueue"):
        owner = getattr(module, name, None)
        # queue.SimpleQueue is written in C.
        if owner is not None and owner.__module__ == module.__name__:
            _watch_transfer(owner, "put", "put")
            _watch_transfer(owner, "get", "get")


def _watch_process_queues(module: Any) -> None:
    _watch_queue(module)
    replace(module.Queue, "_feed", _wrap_feed)
    observe(module, "info", before=_feeder_gives_up)


def _watch_connection(module: Any) -> None:
    _watch_transfer(module._ConnectionBase, "send", "put")
    _watch_transfer(module._ConnectionBase, "recv", "get")


PATCHES: Patches = in_both_multiprocessings(
    {
        "queue": _watch_queue,
        "multiprocessing.queues": _watch_process_queues,
        "multiprocessing.connection": _watch_connection,
        "multiprocessing.managers": lambda module: observe(module.BaseProxy, "_callmethod", after=_count_managed_item),
    }
)
