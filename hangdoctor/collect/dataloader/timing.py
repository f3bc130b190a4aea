"""Loaders, from the records of the processes that iterate them and of their workers."""

from __future__ import annotations

import time
from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from hangdoctor.collect.dataloader.mutations import explain_change
from hangdoctor.collect.dataloader.readers import Usage
from hangdoctor.collect.probe_reader.counter_file import Meter
from hangdoctor.collect.probe_reader.history import ProcessRecords
from hangdoctor.model.base import Record
from hangdoctor.model.dataloader import Change, Heaviest, HeldModel, Loader, WorkerStart
from hangdoctor.model.frames import Frame
from hangdoctor.source.cache import Sources

_EPOCHS_KEPT = 100
_CHANGES_KEPT = 12
_FRAMES_KEPT = 3


class _Settings(Record, frozen=True):
    dataset: str
    workers: int
    tid: int
    main: bool
    iterable: bool = False
    persistent: bool = False
    rebuilt: bool = False
    start_method: str = ""
    frames: tuple[Frame, ...] = ()
    started_from: tuple[Frame, ...] = ()
    heaviest: Heaviest | None = None
    held: HeldModel | None = None


class _Epoch(Record, frozen=True):
    loader: int
    number: int
    repeat: bool
    at: float
    first_batch_s: float
    opening_s: float
    pids: tuple[int, ...] = ()
    pickling_s: float = 0.0
    sent_bytes: int = 0


class _Workers(Record, frozen=True):
    pids: tuple[int, ...]


class _RanOut(Record, frozen=True):
    epoch: int


class _Timestamp(Record, frozen=True):
    at: float
    cpu_s: float = 0.0
    queued_s: float = 0.0


class _Changed(Record, frozen=True):
    owner: str
    attribute: str
    grown: int
    samples: int
    classes: tuple[tuple[str, str], ...]
    # The first line of each function that the worker's collate_fn is made of.
    frames: tuple[Frame, ...] = ()


def read_loaders(all_records: Sequence[ProcessRecords], sources: Sources) -> dict[tuple[int, int], Loader]:
    """Return the loaders by pid and the number of their meter."""
    by_pid = {records.pid: records for records in all_records}
    loaders = {}
    for records in all_records:
        if not records.counters.meters:
            continue
        settings, epochs = records.log.keyed("loader", _Settings), records.log.all("epoch", _Epoch)
        ends = records.log.keyed("ran out", _RanOut)
        for index, meter in enumerate(records.counters.meters):
            if known := settings.get(str(index)):
                own = sorted((epoch for epoch in epochs if epoch.loader == index), key=lambda epoch: epoch.number)
                known = sources.annotated(known)
                loader = _loader(records, known, meter, own[-_EPOCHS_KEPT:], by_pid, sources)
                ran_out = ends.get(str(index)) == _RanOut(int(meter.epochs))
                loaders[records.pid, index] = replace(loader, ran_out=ran_out)
    return loaders


def fetching_threads(records: ProcessRecords, index: int) -> list[tuple[int, int]]:
    """Return the pid and thread id of whatever fetches a loader's batches in its latest epoch."""
    if workers := records.log.keyed("workers", _Workers).get(str(index)):
        return [(pid, pid) for pid in workers.pids]
    settings = records.log.keyed("loader", _Settings).get(str(index))
    return [(records.pid, settings.tid)] if settings and not settings.workers else []


def _loader(
    records: ProcessRecords,
    settings: _Settings,
    meter: Meter,
    epochs: list[_Epoch],
    all_records: dict[int, ProcessRecords],
    sources: Sources,
) -> Loader:
    counted = records.counters.threads.get(settings.tid)
    workers = [
        all_records[pid] for pid in dict.fromkeys(pid for epoch in epochs for pid in epoch.pids) if pid in all_records
    ]
    return Loader(
        pid=records.pid,
        dataset=settings.dataset,
        run_s=round(max((records.ended_at or time.time()) - records.started_at, meter.waited_s), 3),
        made_at=_user_lines(settings.frames),
        iterated_at=_user_lines(settings.started_from),
        workers=settings.workers,
        iterable=settings.iterable,
        persistent=settings.persistent,
        start_method=settings.start_method,
        rebuilt=settings.rebuilt,
        background=not settings.main and not (counted and counted.steps),
        epochs=int(meter.epochs),
        repeats=int(meter.repeats),
        batches=int(meter.batches),
        waited_s=round(meter.waited_s, 4),
        opening_s=round(meter.opening_s, 4),
        closing_s=round(meter.closing_s, 4),
        longest_s=round(meter.longest_s, 4),
        first_batches=tuple((epoch.number, round(epoch.first_batch_s, 4)) for epoch in epochs),
        start=None if settings.persistent and not settings.rebuilt else _typical_start(epochs, all_records),
        heaviest=settings.heaviest,
        held=settings.held,
        changes=_changes(workers, settings, sources),
    )


def _user_lines(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    return tuple(frame for frame in frames if frame.user)[:_FRAMES_KEPT] or frames[:1]


def _typical_start(epochs: list[_Epoch], all_records: dict[int, ProcessRecords]) -> WorkerStart | None:
    starts = [start for epoch in epochs if epoch.repeat and (start := _start(epoch, all_records))]
    if not starts:
        return None
    medians = {name: round(median(getattr(s, name) for s in starts), 4) for name in WorkerStart.__struct_fields__}
    medians["sent_bytes"] = starts[-1].sent_bytes
    return WorkerStart(**medians)


def _start(epoch: _Epoch, all_records: dict[int, ProcessRecords]) -> WorkerStart | None:
    workers = [all_records[pid] for pid in epoch.pids if pid in all_records and all_records[pid].started_at >= epoch.at]
    ready, imports, sending, setup = [], [], [], []
    for worker in workers:
        running, fetching = worker.log.one("identity", _Timestamp), worker.log.one("worker", _Timestamp)
        if running and fetching:
            # Only a spawned worker imports modules and is sent the dataset.
            imported = worker.log.one("imported", _Timestamp)
            ready.append(fetching)
            imports.append(imported.at - worker.started_at if imported else 0.0)
            sending.append(running.at - imported.at + epoch.pickling_s / len(epoch.pids) if imported else 0.0)
            setup.append(fetching.at - running.at)
    if not ready:
        return None
    queued_s = sum(moment.queued_s for moment in ready)
    return WorkerStart(
        # A first batch that is slow in itself stays slow with persistent workers, so it is left out.
        waited_s=min(epoch.opening_s, max(moment.at for moment in ready) - epoch.at),
        imports_s=median(imports),
        sending_s=median(sending),
        setup_s=median(setup),
        sent_bytes=epoch.sent_bytes,
        queued_share=queued_s / max(sum(imports + sending + setup), queued_s, 1e-9),
    )


def _changes(workers: list[ProcessRecords], settings: _Settings, sources: Sources) -> tuple[Change, ...]:
    largest: dict[str, _Changed] = {}
    collate: dict[tuple[str, int], None] = {}
    for worker in workers:
        for path, changed in worker.log.keyed("changed", _Changed).items():
            collate.update(dict.fromkeys((frame.file, frame.line) for frame in changed.frames))
            # The probe takes any package that is run for the user's, and a library's objects get no advice.
            is_users = any(sources.is_user_file(file.replace("\\", "/")) for file, _ in changed.classes)
            if is_users and (path not in largest or changed.grown > largest[path].grown):
                largest[path] = changed
    scripts = tuple(frame.file for frame in settings.frames + settings.started_from if frame.user)
    made_at = next(((frame.file, frame.line) for frame in settings.frames if frame.user), None)
    changes = []
    for path, changed in list(largest.items())[:_CHANGES_KEPT]:
        change = Change(path, max(changed.grown, 0), changed.samples)
        usage = Usage(changed.owner, scripts, made_at, frozenset(collate))
        changes.append(explain_change(change, changed.attribute, changed.classes, usage))
    return tuple(changes)
