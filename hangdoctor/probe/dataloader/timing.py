"""DataLoaders: the batches that each thread asks for and gets, and how long it waits for them."""

from __future__ import annotations

import _thread
from _thread import get_ident
from _weakref import ref
from time import monotonic, time

from .. import protocol
from ..introspect.safe_access import class_name
from ..protocol import ASKED, BATCHES, CLOSING, DELIVERED, EPOCHS, LONGEST, OPENING, REPEATS, WAITED, WAITING_SINCE
from ..runtime import counters, event_log, lifecycle, stacks
from ..runtime.patching import attempt, hide_frame, observe, replace
from . import dataset_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..runtime.patching import Function, Patches

# The dataset is searched for a model at the start of so many epochs.
_SEARCHES = 3
_REMEMBERED = 256
# Weak references to the loaders and datasets of earlier epochs, which show that an epoch repeats one.
_EARLIER_KEPT = 14
_ITERABLE_KIND = 1
# Timing a batch takes microseconds. That shows only in a loop without workers whose turns are as quick as this, so
# after the first batches of such a loop, one is timed in each stretch, and the others are only counted.
_QUICK_TURN_S, _QUICK_AFTER, _STRETCH_S = 250e-6, 16, 0.01


class _Loader:
    """All loaders with the same settings that one line makes. Many jobs make theirs anew for each epoch."""

    def __init__(self, index: int, meter: Any, fields: dict[str, object]) -> None:
        self.index, self.meter, self.fields = index, meter, fields
        # Copies of the two counters that change with each batch. Reading them from the shared meter is slower.
        self.waited = self.delivered = 0.0
        self.earlier: list[Callable[[], object]] = []
        self.holdings: list[dataset_size.Holding] = []

    def publish(self, **fields: object) -> None:
        if any(self.fields.get(name) != value for name, value in fields.items()) or not fields:
            self.fields.update(fields)
            event_log.record("loader", self.fields, self.index)

    def check_holdings(self) -> None:
        if "held" not in self.fields and (held := next((one for one in self.holdings if one.matters()), None)):
            self.publish(
                held={"path": held.path, "type": held.name, "optimizer": held.is_optimizer, "moved": held.was_moved()}
            )


class _Epoch:
    """One pass over a loader. It refers to none of the job's objects, which must be freed when they would have been."""

    def __init__(self, loader: _Loader, workers: int, fields: dict[str, object]) -> None:
        self.loader, self.meter, self.workers, self.fields = loader, loader.meter, workers, fields
        # `checkpoint` is the number of the next batch for which `note` must be called.
        self.batches, self.checkpoint, self.opening, self.longest = 0, 1, 0.0, 0.0
        # When the first batch came, or the current stretch began; when that ends; the loader's count at its start.
        self.since = self.untimed_until = self.delivered_before = 0.0
        # That of the thread which took the latest timed batch.
        self.slot = counters.page.slot(0)

    def note(self, waited: float) -> None:
        """Record a wait that is special: an epoch's opening, the longest so far, or one at a checkpoint."""
        if self.untimed_until or self.batches in (1, _QUICK_AFTER):
            self._pace(waited)
        # Each worker's first batch bears the cost of its start.
        opening_batches = max(self.workers, 1)
        if self.batches <= opening_batches:
            self.opening += waited
            self.meter[OPENING] += waited
            self.fields.setdefault("first_batch_s", self.opening)
            if self.batches in (1, opening_batches) and event_log.admits("epoch"):
                fields = {**self.fields, "opening_s": self.opening}
                event_log.record("epoch", fields, f"{self.loader.index} {fields['number']}", ("loader",))
        elif waited > self.longest:
            self.longest = waited
            self.meter[LONGEST] = max(self.meter[LONGEST], waited)
        if self.batches >= self.checkpoint:
            is_next = self.untimed_until or self.batches < opening_batches
            self.checkpoint = self.batches + 1 if is_next else 1 << self.batches.bit_length()
            if self.loader.holdings:
                self.loader.check_holdings()

    def _pace(self, waited: float) -> None:
        """Decide whether a stretch begins. After a slow batch, the rest of the epoch is timed."""
        now = monotonic()
        if self.untimed_until:
            is_quick = waited < _QUICK_TURN_S and now - self.since < 2 * _STRETCH_S
            self._add_untimed(self.loader.delivered - self.delivered_before - 1, waited, now - waited)
        else:
            is_quick = self.batches > 1 and not self.workers and now - self.since < _QUICK_AFTER * _QUICK_TURN_S
        self.since, self.slot, self.delivered_before = now, counters.local.slot or self.slot, self.loader.delivered
        self.untimed_until = now + _STRETCH_S if is_quick else 0.0

    def _add_untimed(self, count: float, each_s: float, until: float) -> None:
        estimate = min(count * min(each_s, _QUICK_TURN_S), until - self.since)
        self.meter[WAITED] = self.loader.waited = self.loader.waited + estimate

    def end(self, waited: float) -> None:
        if self.untimed_until:
            self._add_untimed(self.loader.delivered - self.delivered_before, self.longest, monotonic() - waited)
            self.untimed_until = 0.0
        self.meter[WAITED] = self.loader.waited = self.loader.waited + waited
        self.meter[CLOSING] += waited
        if counters.page.header[protocol.RENDEZVOUS] and event_log.admits("ran out"):
            event_log.record("ran out", {"epoch": self.fields.get("number", 0)}, self.loader.index)
        self.loader.check_holdings()


class _Starting(_thread._local):
    # While this thread is in iter(loader): the fields of the epoch's record.
    fields: dict[str, Any] | None = None
    pickling_since = 0.0


_starting = _Starting()
_loaders: dict[object, _Loader] = {}
# These two go by id. An attribute would show in an object's pickle, and to frameworks that copy loaders.
_made_at: dict[int, tuple[Callable[[], object], stacks.Stack]] = {}
_epochs: dict[int, tuple[Callable[[], object], _Epoch]] = {}


def _forget_loaders() -> None:
    global _loaders, _epochs
    counters.inherited.append((_loaders, _epochs))
    _loaders, _epochs = {}, {}


lifecycle.ON_BEGIN.append(_forget_loaders)


def _remember(table: dict[int, Any], thing: object, value: object) -> None:
    if len(table) >= _REMEMBERED:
        alive = [item for item in list(table.items()) if item[1][0]() is not None]
        table.clear()
        table.update(alive[: _REMEMBERED // 2])
    table[id(thing)] = (ref(thing), value)


def _note_creation(_: object, loader: object, *__: object) -> None:
    _remember(_made_at, loader, stacks.here())


def _find_loader(loader: Any) -> _Loader | None:
    weak, frames = _made_at.get(id(loader), (None, []))
    made_at = frames if weak and weak() is loader else []
    settings = vars(loader)
    fields: dict[str, object] = {
        "dataset": class_name(settings["dataset"]),
        "workers": int(settings["num_workers"]),
        "batch_size": settings["batch_size"] if type(settings["batch_size"]) is int else None,
        "iterable": settings.get("_dataset_kind") == _ITERABLE_KIND,
        "persistent": bool(settings["persistent_workers"]),
    }
    site = next((entry for entry in made_at if not stacks.is_library(entry[0])), None)
    key = (site, class_name(settings["sampler"]), *fields.values())
    if key not in _loaders and len(_loaders) < protocol.METERS:
        index = len(_loaders)
        at = protocol.METERS_AT + index * protocol.METER_BYTES
        meter = counters.page.bytes[at : at + protocol.METER_BYTES].cast("d")
        is_main = get_ident() == lifecycle.main_ident
        fields.update(frames=made_at, started_from=stacks.here(), tid=counters.native_id(), main=is_main)
        _loaders[key] = _Loader(index, meter, fields)
        _loaders[key].publish()
        counters.page.header[protocol.METERS_USED] = len(_loaders)
    return _loaders.get(key)


def _begin_epoch(loader: Any) -> _Epoch | None:
    # Starting the workers is already a wait for the first batch.
    (counters.local.slot or counters.claim_slot())[ASKED] = 1
    known = _find_loader(loader) if event_log.is_on() else None
    if known is None:
        return None
    dataset, workers = vars(loader)["dataset"], int(vars(loader)["num_workers"])
    earlier = [weak() for weak in known.earlier]
    reused = any(thing is loader for thing in earlier)
    repeat = reused or any(thing is dataset for thing in earlier)
    if not reused:
        known.earlier = [*known.earlier[-_EARLIER_KEPT:], *filter(None, (ref(loader), attempt(ref, dataset)))]
        if repeat:
            known.publish(rebuilt=True)
    known.meter[EPOCHS] += 1
    known.meter[REPEATS] += repeat
    attempt(known.check_holdings)
    if workers and known.meter[EPOCHS] <= _SEARCHES and "held" not in known.fields:
        # The earlier ones stay: they remember whether the weights were shared before any worker started.
        known.holdings += attempt(dataset_size.holdings, dataset) or []
    number = int(known.meter[EPOCHS])
    return _Epoch(known, workers, {"loader": known.index, "number": number, "repeat": repeat, "at": time()})


def _workers_started(epoch: _Epoch, loader: Any, iterator: Any, waited: float) -> None:
    epoch.opening = waited
    epoch.meter[WAITED] = epoch.loader.waited = epoch.loader.waited + waited
    epoch.meter[OPENING] += waited
    attempt(_remember, _epochs, iterator, epoch)
    workers = getattr(iterator, "_workers", ())
    if not workers:
        return
    pids = epoch.fields["pids"] = [worker.pid for worker in workers]
    known, method = epoch.loader, str(workers[0]._popen.method)
    # For the supervisor to sample, even before the first batch.
    event_log.record("workers", {"pids": pids}, known.index)
    known.publish(start_method=method)
    known.check_holdings()
    if method != "fork" and "heaviest" not in known.fields:
        known.publish(heaviest=attempt(dataset_size.heaviest, vars(loader)["dataset"]) or None)


def _wrap_iter(original: Function) -> Function:
    def iterate(loader: Any) -> Any:
        epoch = attempt(_begin_epoch, loader)
        began = monotonic()
        if epoch:
            _starting.fields, epoch.meter[WAITING_SINCE] = epoch.fields, began
        try:
            iterator = original(loader)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if epoch:
                _starting.fields, epoch.meter[WAITING_SINCE] = None, 0.0
        if epoch:
            attempt(_workers_started, epoch, loader, iterator, monotonic() - began)
        return iterator

    return iterate


def _wrap_next(original: Function, unknown: _Epoch) -> Function:
    # This runs for every batch, so it is one flat function.
    def next_batch(iterator: Any) -> Any:
        known = _epochs.get(id(iterator))
        epoch = known[1] if known else unknown
        meter, loader, began = epoch.meter, epoch.loader, monotonic()
        if began < epoch.untimed_until:
            try:
                batch = original(iterator)
            except BaseException as error:
                hide_frame(error)
                if isinstance(error, StopIteration):
                    attempt(epoch.end, 0.0)
                raise
            meter[DELIVERED] = loader.delivered = loader.delivered + 1.0
            epoch.slot[BATCHES] += 1
            return batch
        meter[WAITING_SINCE] = began
        try:
            slot = counters.local.slot or counters.claim_slot()
            slot[ASKED] = 1
            batch = original(iterator)
        except BaseException as error:
            hide_frame(error)
            meter[WAITING_SINCE] = 0.0
            if isinstance(error, StopIteration):
                attempt(epoch.end, monotonic() - began)
            raise
        waited = monotonic() - began
        meter[WAITING_SINCE] = 0.0
        meter[WAITED] = loader.waited = loader.waited + waited
        meter[DELIVERED] = loader.delivered = loader.delivered + 1.0
        slot[BATCHES] += 1
        epoch.batches += 1
        if waited > epoch.longest or epoch.batches == epoch.checkpoint:
            attempt(epoch.note, waited)
        return batch

    return next_batch


def _before_pickling(*_: object) -> None:
    _starting.pickling_since = monotonic()


def _after_pickling(_: object, __: object, file: Any, *___: object) -> None:
    # On Windows the file is the worker's pipe, and the time is mostly the worker's imports.
    if (fields := _starting.fields) is not None and class_name(file) == "BytesIO":
        fields["pickling_s"] = fields.get("pickling_s", 0.0) + monotonic() - _starting.pickling_since
        fields["sent_bytes"] = file.tell()


def _watch_loaders(module: Any) -> None:
    # For iterators that were made before a late installation, or past the limit on meters.
    unknown = _Epoch(_Loader(-1, [0.0] * 8, {}), 0, {})
    unknown.checkpoint, unknown.longest = 0, float("inf")
    replace(module._BaseDataLoaderIter, "__next__", lambda original: _wrap_next(original, unknown))
    replace(module.DataLoader, "__iter__", _wrap_iter)
    observe(module.DataLoader, "__init__", after=_note_creation)
    # Frameworks rebuild loaders from their arguments, and `getfullargspec` does not look through a wrapper.
    module.DataLoader.__init__.__signature__ = __import__("inspect").signature(module.DataLoader.__init__)


def _watch_stateful_loaders(module: Any) -> None:
    # It overrides both methods without calling DataLoader's.
    replace(module.StatefulDataLoader, "__iter__", _wrap_iter)
    observe(module.StatefulDataLoader, "__init__", after=_note_creation)


PATCHES: Patches = {
    "multiprocessing.reduction": lambda module: observe(module, "dump", _before_pickling, _after_pickling),
    "torch.utils.data.dataloader": _watch_loaders,
    "torchdata.stateful_dataloader.stateful_dataloader": _watch_stateful_loaders,
}
