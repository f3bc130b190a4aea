"""What three rules share about a wait that every rank has entered, and that still does not end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import finding, waits
from hangdoctor.findings.wording import resource
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op


def entered_by_all(graph: WaitGraph) -> Iterator[Node]:
    for node in graph.waiting(Op.COLLECTIVE):
        group = graph.ranks.group(node)
        if node.process.world_size and not group.absent and not group.unseen:
            yield node


def stuck_in_transit(graph: WaitGraph) -> Node | None:
    """Return a thread in a collective that the flight recorder shows every rank to have entered."""
    return next(
        (n for n in entered_by_all(graph) if n.wait.collective and n.wait.collective.sequence is not None), None
    )


def is_between_local_gpus(graph: WaitGraph, node: Node) -> bool:
    machines = {waiter.process.node for waiter in graph.ranks.group(node).waiters}
    return len(machines) == 1 and bool(node.wait.collective and node.wait.collective.backend == "nccl")


def in_transit_finding(
    graph: WaitGraph, rule: str, node: Node, evidence: Iterable[str], fixes: Iterable[Fix]
) -> Finding:
    summary = f"every rank has entered {resource(node)}, and its data does not arrive."
    return finding(
        graph, rule, node, summary, basis=Basis.SOURCE, cause=waits(graph, node), evidence=evidence, fixes=fixes
    )
