"""The dataset drags a model or an optimizer into the workers."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.loader_times import DATA_DOCS, loader_locations
from hangdoctor.findings.rule import Rule
from hangdoctor.model.dataloader import HeldModel, Loader
from hangdoctor.model.report import Finding, Fix


def match(graph: WaitGraph) -> Finding | None:
    for loader in graph.snapshot.loaders:
        if held := loader.held:
            what = "the optimizer" if held.optimizer else "weights that are being trained"
            return Finding(
                rule=RULE.name,
                confidence="likely",
                summary=f"{loader.dataset} reaches {what}: dataset{held.path} ({held.type}). {_effect(loader, held)}",
                locations=loader_locations(graph, loader),
                fixes=(
                    Fix(f"give {loader.dataset} only the values that it needs, so that dataset{held.path} is gone."),
                    Fix("if the samples depend on the model, compute that part in the training loop."),
                ),
                advice=True,
            )
    return None


def _effect(loader: Loader, held: HeldModel) -> str:
    if loader.start_method == "fork":
        since = "the first epoch" if loader.persistent else "the epoch"
        return f"Under fork, each worker has a copy of the weights that stays as it was when {since} began."
    sent = f"Under {loader.start_method or 'spawn'}, the weights are sent to every worker that starts"
    moved = "moved" if held.moved else "moves"
    return (
        f"{sent}. That {moved} their storage to shared memory: workers see them in mid-update, "
        "and whatever a worker writes to them changes the training."
    )


RULE = Rule(
    name="dataset-holds-model",
    kind="advice",
    what="The dataset reaches the model or the optimizer, and takes it into every worker.",
    why=(
        "It usually happens through a config or trainer object that the dataset keeps. Under `spawn` and `forkserver`, "
        "pickling the dataset sends every tensor that it reaches, which is slow and moves their storage to shared "
        "memory, so that the workers and the training share one set of weights. Under `fork`, each worker has a copy "
        "that the training never updates."
    ),
    recognised=(
        "When workers start, the probe follows the dataset's attributes, a bounded number and without running any of "
        "the job's code. An optimizer counts. A module counts only once its weights are seen to be trained, so "
        "transforms and frozen feature extractors do not, and neither does a model that the job put in shared memory "
        "itself."
    ),
    references=(DATA_DOCS,),
    match=match,
)
