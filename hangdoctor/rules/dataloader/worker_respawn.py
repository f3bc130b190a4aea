"""Each epoch pays for starting workers and sending them the dataset."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.loader_times import DATA_DOCS, is_large, loader_locations, timed_loaders
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import plural
from hangdoctor.model.dataloader import Loader, WorkerStart
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.units import duration

_SHARE = 0.15
_MANY_TENSORS = 50

# A part of a worker's start is named when it takes this share of it.
_NOTABLE_SHARE = 0.1


def saving_s(loader: Loader) -> float:
    """Return what persistent workers would have saved: every start but the first, and every end but the last."""
    if loader.start is None:
        return 0.0
    return min(loader.repeats * (loader.start.waited_s + loader.closing_s / loader.epochs), loader.waited_s)


def match(graph: WaitGraph) -> Finding | None:
    for loader in sorted(timed_loaders(graph), key=saving_s, reverse=True):
        if loader.start and is_large(loader, saving_s(loader), _SHARE, loader.start.queued_share):
            return _finding(graph, loader, loader.start)
    return None


def _finding(graph: WaitGraph, loader: Loader, start: WorkerStart) -> Finding:
    workers = plural(loader.workers, f"new {loader.start_method} worker")
    saving = saving_s(loader)
    summary = (
        f"each epoch over {loader.dataset} waits {duration(start.waited_s)} for {workers}{_split(loader, start)}. "
        f"persistent_workers=True would have saved about {duration(saving)} of this run's {duration(loader.run_s)}."
    )
    keep = "make the DataLoader once, outside the epoch loop, and keep" if loader.rebuilt else "keep"
    fixes = [
        Fix(
            f"{keep} the workers between epochs (they then miss changes that the main process makes to the dataset),",
            "DataLoader(..., persistent_workers=True)",
        )
    ]
    if heavy := _heavy_attribute(loader, start):
        fixes.append(Fix(f"keep {heavy} as one tensor or array, or in a file that each worker opens."))
    waits = ", ".join(duration(seconds) for _, seconds in loader.first_batches[-6:])
    return Finding(
        rule=RULE.name,
        confidence="likely",
        summary=summary,
        locations=loader_locations(graph, loader),
        evidence=(
            f"The latest epochs waited {waits} for their first batch.",
            f"Ending an epoch's workers took another {duration(loader.closing_s / loader.epochs)}.",
        ),
        fixes=tuple(fixes),
        advice=True,
    )


def _split(loader: Loader, start: WorkerStart) -> str:
    parts = []
    if loader.start_method != "fork":
        sent = [f"{_size(start.sent_bytes)} pickled"] if start.sent_bytes else []
        if loader.heaviest and (heavy := _heavy_attribute(loader, start)):
            tensors = loader.heaviest.tensors
            sent.append(f"{heavy} holds about {tensors:,} tensors" if tensors >= _MANY_TENSORS else f"mostly {heavy}")
        parts.append(f"{duration(start.imports_s)} for the interpreter and imports")
        parts.append(f"{duration(start.sending_s)} for sending the dataset" + (f" ({'; '.join(sent)})" if sent else ""))
    if start.setup_s >= _NOTABLE_SHARE * start.waited_s:
        parts.append(f"{duration(start.setup_s)} for set-up, which includes worker_init_fn")
    return f". A worker takes {', '.join(parts)}" if parts else ""


def _heavy_attribute(loader: Loader, start: WorkerStart) -> str:
    heaviest = loader.heaviest
    if heaviest and (heaviest.tensors >= _MANY_TENSORS or heaviest.bytes >= max(0.3 * start.sent_bytes, 100_000)):
        return f"dataset{heaviest.path}"
    return ""


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


RULE = Rule(
    name="worker-respawn",
    kind="advice",
    what="Each epoch waits for new DataLoader workers to start. It looks like a hang before every epoch.",
    why=(
        "A DataLoader ends its workers with the epoch, unless `persistent_workers=True`. Under `spawn` each new worker "
        "starts an interpreter, imports the script with all that it imports, and unpickles the dataset. Every tensor "
        "in the dataset travels through shared memory on its own, so many small ones are slow."
    ),
    recognised=(
        "The probe times each epoch from `iter(loader)` until its last worker is ready, and the workers' end. The "
        "advice appears when the epochs after the first lose at least 15% of the run and 3 s that way. Time in which "
        "the workers were queued for a core does not count towards the 3 s."
    ),
    references=(DATA_DOCS,),
    match=match,
)
