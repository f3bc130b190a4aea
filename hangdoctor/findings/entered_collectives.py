"""What two rules share about a wait that every rank has entered, and that still does not end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.operations import is_point_to_point
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import finding, waits
from hangdoctor.findings.wording import resource
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op

FIND_KERNEL = Fix("find the kernel, which may be from an earlier line, by running once with", "CUDA_LAUNCH_BLOCKING=1")


def _entered_by_all(graph: WaitGraph) -> Iterator[Node]:
    for node in graph.waiting(Op.COLLECTIVE):
        group = graph.ranks.group(node)
        if node.process.world_size and not group.absent and not group.unseen:
            yield node


def stuck_in_transit(graph: WaitGraph) -> Node | None:
    """Return a thread in a collective that the flight recorder shows every rank to have entered."""
    entries = ((node, node.wait.collective) for node in _entered_by_all(graph))
    return next((node for node, entry in entries if entry and (entry.sequence is not None or entry.backend)), None)


def is_between_local_gpus(graph: WaitGraph, node: Node) -> bool:
    machines = {waiter.process.node for waiter in graph.ranks.group(node).waiters}
    return len(machines) == 1 and bool(node.wait.collective and node.wait.collective.backend == "nccl")


def in_transit_finding(
    graph: WaitGraph, rule: str, node: Node, evidence: Iterable[str], fixes: Iterable[Fix]
) -> Finding:
    entry, summary = node.wait.collective, f"every rank has entered {resource(node)}, and its data does not arrive."
    if entry and entry.backend == "nccl":
        where = "with its other half" if is_point_to_point(entry) else "on every rank"
        summary = f"{resource(node)} is queued {where}, and does not finish."
        evidence = [*evidence, "Either a kernel before it does not end on some rank, or its data does not arrive."]
        fixes = [FIND_KERNEL, *fixes]
    return finding(
        graph, rule, node, summary, basis=Basis.SOURCE, cause=waits(graph, node), evidence=evidence, fixes=fixes
    )
