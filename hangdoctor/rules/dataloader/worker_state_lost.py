"""The dataset changes itself in the workers, and the changes are thrown away."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.loader_times import DATA_DOCS, loader_locations
from hangdoctor.findings.rule import Rule
from hangdoctor.model.dataloader import Change, Loader
from hangdoctor.model.report import Finding, Fix

# A table of a few entries that each worker fills again is cheap. A cache of samples is not.
_FEWEST_ENTRIES, _ENTRIES_PER_SAMPLE = 4, 0.25


def _is_cache(change: Change) -> bool:
    return change.grown >= max(_FEWEST_ENTRIES, _ENTRIES_PER_SAMPLE * change.samples)


def _is_missed_by_next_epoch(loader: Loader, change: Change) -> bool:
    respawned = loader.repeats > 0 and (loader.rebuilt or not loader.persistent)
    return respawned and change.steers and not change.managed and (change.accumulates or _is_cache(change))


def match(graph: WaitGraph) -> Finding | None:
    for loader in graph.snapshot.loaders:
        for change in loader.changes:
            if change.frame and (change.reader or _is_missed_by_next_epoch(loader, change)):
                return _finding(graph, loader, change)
    return None


def _finding(graph: WaitGraph, loader: Loader, change: Change) -> Finding:
    name = f"dataset{change.path}"
    did = f"adds to {name}" if change.grown else f"changes {name}"
    summary = f"{loader.dataset} {did} in its workers, but each has only a copy of the dataset."
    fixes = []
    if _is_missed_by_next_epoch(loader, change):
        summary += f" The copies were thrown away after each of {loader.epochs} epochs."
        if change.accumulates:
            fixes.append(Fix("change it in the main process, before each epoch starts its workers."))
        else:
            fixes.append(Fix("fill it before the workers start, in __init__, or keep it on disk."))
        once = "make the DataLoader once and " * loader.rebuilt
        fixes.append(Fix(f"{once}let each worker keep its own copy,", "DataLoader(..., persistent_workers=True)"))
    if change.reader:
        reader = graph.location(change.reader)
        summary += f" The main process, which reads it at {reader.file}:{reader.line}, never sees the changes."
        fixes.insert(0, Fix("return that information with each sample, and collect it in the training loop."))
    lines = [graph.location(frame) for frame in (change.frame, change.reader) if frame]
    counted = f"One worker had added {change.grown} entries after {change.samples} samples."
    return Finding(
        rule=RULE.name,
        confidence="likely",
        summary=summary,
        locations=tuple(dict.fromkeys([*lines, *loader_locations(graph, loader)])),
        evidence=(counted,) if change.grown else (),
        fixes=tuple(fixes),
        advice=True,
    )


RULE = Rule(
    name="worker-state-lost",
    kind="advice",
    what="The dataset changes itself in the workers, and the changes are thrown away.",
    why=(
        "Each worker has a copy of the dataset, which ends with the epoch. A cache is then empty again at every epoch, "
        "a counter that picks a seed or a stage starts over, and the main process sees neither. With `num_workers=0` "
        "the same code works, so the results depend on the number of workers."
    ),
    recognised=(
        "In each worker, the probe compares the attributes of the dataset's own classes with what they were at the "
        "start. A change counts if the script reads the attribute outside the workers, or if there is a next epoch and "
        "the attribute is a cache of samples or a running value that decides what the dataset returns. Lazily opened "
        "handles, buffers that the class empties itself, counters that are only logged, and the inside of libraries' "
        "objects such as random generators do not count."
    ),
    references=(DATA_DOCS,),
    match=match,
)
