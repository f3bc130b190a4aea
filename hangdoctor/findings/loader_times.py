"""What the advice on data loading has in common: when a loss is large, and how to name a loader."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.dataloader import Loader
from hangdoctor.model.report import LoaderTime, Location

# Timing advice needs a loss of so many seconds, after taking out the machine's load, in a run of at least so many.
_LOSS_S, _RUN_S = 3.0, 6.0
DATA_DOCS = ("torch.utils.data: multi-process data loading", "https://docs.pytorch.org/docs/stable/data.html")


def timed_loaders(graph: WaitGraph) -> list[Loader]:
    """Return the loaders whose waits held up a job. One that hangs or crashes has more pressing things to hear."""
    watch = graph.snapshot.watch
    if watch.verdict == "hang" or (watch.verdict == "failed" and not watch.ended_by):
        return []
    return [loader for loader in graph.snapshot.loaders if not loader.background]


def is_large(loader: Loader, lost_s: float, share: float, queued_share: float) -> bool:
    """Return whether a loss is at least a share of the run, and would still be worth a word on an idle machine."""
    unqueued = 1 - min(queued_share, 0.9)
    return lost_s >= share * loader.run_s and lost_s * unqueued >= _LOSS_S and loader.run_s * unqueued >= _RUN_S


def loader_locations(graph: WaitGraph, loader: Loader) -> tuple[Location, ...]:
    """Return the line that made a loader, then the line that iterates it."""
    return tuple(dict.fromkeys(graph.location(stack[0]) for stack in (loader.made_at, loader.iterated_at) if stack))


def loader_times(graph: WaitGraph) -> tuple[LoaderTime, ...]:
    """Return each loader's waits, longest first."""
    return tuple(
        LoaderTime(
            dataset=loader.dataset,
            location=next(iter(loader_locations(graph, loader)), None),
            pid=loader.pid,
            workers=loader.workers,
            epochs=loader.epochs,
            batches=loader.batches,
            waited_s=loader.waited_s,
            share=round(loader.waited_s / loader.run_s, 4) if loader.run_s else 0.0,
            first_batches=loader.first_batches,
        )
        for loader in sorted(graph.snapshot.loaders, key=lambda loader: -loader.waited_s)
    )
