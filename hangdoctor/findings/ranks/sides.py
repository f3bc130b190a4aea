"""The sides of a mismatch between ranks, and the form of an explanation for it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hangdoctor.analyze.edges.operations import size_of
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.autograd import whole_stack
from hangdoctor.analyze.waits.collectives import is_foreground
from hangdoctor.analyze.waits.types import Resource
from hangdoctor.findings.wording import ranks
from hangdoctor.libraries.frames import find, package_of, user_frames
from hangdoctor.libraries.registry import SPELLINGS
from hangdoctor.libraries.spec import Place, Spelling
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective
from hangdoctor.model.ranks import RankState
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import ResourceType

SAME_CALLS = Fix("make every rank call the same collectives in the same order; decide any branch together.")
DECIDE_TOGETHER = Fix(
    "let the ranks agree on the condition before they act on it:",
    "flag = torch.tensor(int(condition), device=device); dist.all_reduce(flag, dist.ReduceOp.MAX)",
)
_NO_CALL = Resource()


@dataclass(eq=False)
class Side:
    """Ranks that stand at the same collective, or without one, that have ended."""

    processes: list[Process]
    call: Resource = _NO_CALL
    collective: Collective | None = None
    frames: tuple[Frame, ...] = ()
    # The thread of the first of them. Text has none.
    node: Node | None = None

    @property
    def name(self) -> str:
        return self.call.label

    @property
    def who(self) -> str:
        return ranks(self.processes)

    @property
    def state(self) -> RankState:
        """Return what is known of the ranks' past. Only one of those that stand alike is asked for the details."""
        states = [process.rank_state for process in self.processes if process.rank_state] or [RankState()]
        return max(states, key=lambda state: bool(state.history or state.sharded_calls or state.unused_parameters))

    def spelled(self, fix: Spelling) -> str:
        """Return how a fix is written in the outermost framework on the stack that has a way, if any."""
        ways = (SPELLINGS.get(package_of(frame), {}).get(fix) for frame in reversed(self.frames))
        return next(filter(None, ways), "")

    @property
    def in_ddp(self) -> bool:
        return self.call.type in (ResourceType.DDP_BACKWARD, ResourceType.DDP_FORWARD)

    @property
    def in_model(self) -> bool:
        """Return whether the collective is one that a forward or a backward pass issues."""
        return self.in_ddp or bool(find(self.frames, Place.BACKWARD) or find(self.frames, Place.CALLS_MODULE))

    @property
    def in_background(self) -> bool:
        return bool(self.node and not self.node.gone and not is_foreground(self.node))


class Blame(NamedTuple):
    """Why the ranks went different ways."""

    # The side that is probably wrong.
    side: Side | None
    reasons: Sequence[str]
    fixes: Sequence[Fix]
    # The user's lines that matter more than where that side stands, and those that matter next.
    first: Sequence[Location | None] = ()
    then: Sequence[Location | None] = ()
    summary: str = ""


def side_of(graph: WaitGraph, node: Node) -> Side:
    """Return where one thread stands."""
    entry, frames = node.wait.collective, whole_stack(graph.index, node)
    # An asynchronous collective matters where it was issued, not where it is waited for.
    if entry and (issued := _first_line(entry.frames)) and issued != _first_line(frames):
        frames = entry.frames
    if not user_frames(frames) and not is_foreground(node):
        # A library's thread was started by the call that asked for it.
        records = reversed(node.process.thread_records)
        frames += next((record.started_from for record in records if record.ident == node.thread.ident), ())
    return Side([node.process], node.resource, entry, frames, node)


def merged(single: Iterable[Side]) -> list[Side]:
    """Return the sides that some ranks make up, the largest first."""
    sides: dict[Hashable, Side] = {}
    for side in single:
        entry = side.collective
        place = entry and (entry.sequence, entry.sequence and entry.members, size_of(entry))
        raised = side.node and side.node.thread.handling and side.node.thread.handling.type
        known = sides.setdefault((side.call, place, _first_line(side.frames), raised), side)
        known.processes += side.processes if known is not side else []
    return sorted(sides.values(), key=lambda side: -len(side.processes))


def others(sides: Sequence[Side], side: Side) -> list[Side]:
    return [other for other in sides if other is not side]


def _first_line(frames: Iterable[Frame]) -> tuple[str, int] | None:
    return next(((frame.file, frame.line) for frame in user_frames(frames)), None)
