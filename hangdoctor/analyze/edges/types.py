"""An edge of the wait-for graph."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.nodes import Node
from hangdoctor.model.frames import Call, Frame


@dataclass(frozen=True)
class Edge:
    """`blocker`, which may be gone, is the one who should end the wait of `waiter`."""

    waiter: Node
    blocker: Node
    basis: Basis
    # For a lock: where the blocker took it, if that shows.
    frame: Frame | None = None
    call: Call | None = None


def edges_to(waiter: Node, blockers: Iterable[Node], basis: Basis) -> list[Edge]:
    return [Edge(waiter, blocker, basis) for blocker in blockers]
