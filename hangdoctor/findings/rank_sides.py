"""The sides of a mismatch between ranks, and which of them is probably wrong."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.waits.collectives import operation_family
from hangdoctor.analyze.waits.types import Resource
from hangdoctor.findings.wording import ranks
from hangdoctor.libraries.frames import find, user_frames
from hangdoctor.libraries.known.torch import NO_GRADIENT_BLOCKS
from hangdoctor.libraries.registry import RANK_NAMES
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import ResourceType

_NO_CALL = Resource()
_JOIN = Fix("let ranks that run out of data stand in for their collectives:", "with model.join():")
_EVERY_RANK = Fix("call it on every rank, and keep only the printing or saving under the `if`.")
_UNWRAPPED = Fix("to evaluate on one rank, go round DDP, whose forward() broadcasts buffers:", "model.module(inputs)")
_SAME_CALLS = Fix("make every rank call the same collectives in the same order; decide any branch together.")


@dataclass
class Side:
    """Ranks that stand at the same collective, or without one, that have ended."""

    processes: list[Process]
    call: Resource = _NO_CALL
    collective: Collective | None = None
    frames: tuple[Frame, ...] = ()

    @property
    def name(self) -> str:
        return self.call.label

    @property
    def who(self) -> str:
        return ranks(self.processes)

    @property
    def batches(self) -> int:
        return sum(thread.counters.batches for thread in self.processes[0].threads)

    @property
    def in_ddp(self) -> bool:
        return self.call.type in (ResourceType.DDP_BACKWARD, ResourceType.DDP_FORWARD)


def sides_of(places: Sequence[tuple[Process, Resource, Collective | None, tuple[Frame, ...]]]) -> list[Side]:
    sides: dict[Hashable, Side] = {}
    for process, call, entry, frames in places:
        sizes = (
            entry.sizes if entry and operation_family(entry.operation) in ("all_reduce", "broadcast", "reduce") else ""
        )
        lines = tuple((frame.file, frame.line) for frame in user_frames(frames)[:1])
        key = call, entry and (entry.sequence, entry.sequence and entry.members), sizes, lines
        sides.setdefault(key, Side([], call, entry, frames)).processes.append(process)
    return sorted(sides.values(), key=lambda side: -len(side.processes))


def blame(graph: WaitGraph, sides: list[Side]) -> tuple[Side | None, list[str], Location | None, list[Fix]]:
    """Return the side that is probably wrong, why, a further line to look at, and what to do."""
    if pairs := [side for side in sides if side.collective and side.collective.operation in ("send", "recv")]:
        order = Fix("pair every send() with a recv() in the same order, or post both first with batch_isend_irecv().")
        return pairs[0], [f"The other half of this {pairs[0].name} never comes."], None, [order]
    for side in reversed(sides):
        guard = next(_rank_tests(graph, side), None)
        if guard and not any(guard.line in _lines_of_tests(graph, other) for other in sides if other is not side):
            reason = f"Only {side.who} got past `{guard.source}`, so that side is probably wrong."
            return side, [reason], guard, [_UNWRAPPED if side.call.type is ResourceType.DDP_FORWARD else _EVERY_RANK]
    ddp = next((side for side in sides if side.in_ddp), None)
    other = next((side for side in reversed(sides) if side is not ddp and not side.in_ddp), None)
    if ddp and other:
        return _blame_for_batches(graph, ddp, other)
    gone = next((side for side in sides if not side.collective), None)
    if gone:
        return gone, [], None, [Fix("let every rank leave the loop together: agree on it with an all_reduce first.")]
    if sides[1:] and len(sides[-1].processes) < len(sides[-2].processes):
        return sides[-1], [f"The smaller side, {sides[-1].who}, is probably wrong."], None, [_SAME_CALLS]
    debug = Fix("have torch check each collective across the ranks:", "TORCH_DISTRIBUTED_DEBUG=DETAIL")
    return None, ["Nothing tells which side is wrong."], None, [_SAME_CALLS, debug]


def _blame_for_batches(graph: WaitGraph, ddp: Side, other: Side) -> tuple[Side, list[str], Location | None, list[Fix]]:
    frame = next((frame for frame in user_frames(ddp.frames) if frame.loops), None)
    loop = graph.location_of(frame.file, frame.loops[0].line, frame.function) if frame else None
    theirs = {(f.file, around.line) for f in other.frames for around in f.loops}
    if frame and (frame.file, frame.loops[0].line) in theirs:
        reason = f"All are inside the loop, but only {other.who} came to this {other.name}."
        return other, [reason], None, [_SAME_CALLS]
    if (
        ddp.call.type is ResourceType.DDP_FORWARD
        and [process.rank for process in ddp.processes] == [0]
        and not _is_training_loop(ddp)
    ):
        reason = "Only rank 0 calls the DDP model here, where nothing is trained, so that side is probably wrong."
        return ddp, [reason], None, [_UNWRAPPED]
    if ddp.batches > other.batches > 0:
        reason = (
            f"Uneven batches: {ddp.who} got {ddp.batches} so far, and {other.who} left the loop after {other.batches}."
        )
        even = Fix("give every rank the same number of batches, as DistributedSampler does, and never `break` alone.")
        return other, [reason], loop, [even, _JOIN]
    skipped = Fix("never skip backward() on one rank alone; for a bad batch, call it on a loss times zero.")
    if other.batches >= ddp.batches > 0:
        reason = f"With no fewer batches, {other.who} made fewer backward() calls: one was probably skipped."
        return other, [reason], loop, [skipped, _JOIN]
    reason = f"Fewer backward() calls were made by {other.who}: uneven batches, a skipped one, or an early exit."
    return other, [reason], loop, [_JOIN, skipped]


def _is_training_loop(side: Side) -> bool:
    """Return whether a side's call is in a loop, with gradients on."""
    frames = user_frames(side.frames)
    no_grad = any(NO_GRADIENT_BLOCKS.intersection(frame.contexts) for frame in frames)
    return not no_grad and not find(side.frames, Place.WITHOUT_GRADIENTS) and any(frame.loops for frame in frames)


def _lines_of_tests(graph: WaitGraph, side: Side) -> set[int]:
    return {test.line for test in _rank_tests(graph, side)}


def _rank_tests(graph: WaitGraph, side: Side) -> Iterator[Location]:
    """Yield the tests of the rank that a side's calls stand under."""
    for frame in user_frames(side.frames):
        for guard in frame.guards:
            if any(_tells_rank(side.processes[0], frame, operand) for operand in guard.operands):
                yield graph.location_of(frame.file, guard.line, frame.function)


def _tells_rank(process: Process, frame: Frame, operand: str) -> bool:
    """Return whether an operand is a library's name for the rank, has the rank's value, or is a flag of rank 0."""
    if operand.removesuffix("()").rpartition(".")[2] in RANK_NAMES:
        return True
    value = frame.values.get(operand)
    if value is None or value.number is None:
        return False
    return process.rank == 0 and bool(value.number) if value.type == "bool" else value.number == process.rank
