"""The sides of a mismatch between ranks, and which of them is probably wrong."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from hangdoctor.analyze.frames import user_frames
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.waits.collectives import IN_BACKWARD, IN_FORWARD, operation_family
from hangdoctor.findings.wording import ranks
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.snapshot import Process

_RANK_TEST = re.compile(r"\s*(?:el)?if .*(?i:rank|is_main|is_master|is_global_zero|process_zero|process_index)")
_JOIN = Fix("let ranks that run out of data stand in for their collectives:", "with model.join():")
_EVERY_RANK = Fix("call it on every rank, and keep only the printing or saving under the `if`.")
_UNWRAPPED = Fix("to evaluate on one rank, go round DDP, whose forward() broadcasts buffers:", "model.module(inputs)")
_SAME_CALLS = Fix("make every rank call the same collectives in the same order; decide any branch together.")


@dataclass
class Side:
    """Ranks that stand at the same collective, or without one, that have ended."""

    processes: list[Process]
    name: str = ""
    collective: Collective | None = None
    frames: tuple[Frame, ...] = ()

    @property
    def who(self) -> str:
        return ranks(self.processes)

    @property
    def batches(self) -> int:
        return sum(thread.counters.batches for thread in self.processes[0].threads)

    @property
    def in_ddp(self) -> bool:
        return self.name in (IN_BACKWARD, IN_FORWARD)


def sides_of(places: Sequence[tuple[Process, str, Collective | None, tuple[Frame, ...]]]) -> list[Side]:
    sides: dict[Hashable, Side] = {}
    for process, name, entry, frames in places:
        sizes = (
            entry.sizes if entry and operation_family(entry.operation) in ("all_reduce", "broadcast", "reduce") else ""
        )
        lines = tuple((frame.file, frame.line) for frame in user_frames(frames)[:1])
        key = name, entry and (entry.sequence, entry.sequence and entry.members), sizes, lines
        sides.setdefault(key, Side([], name, entry, frames)).processes.append(process)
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
            return side, [reason], guard, [_UNWRAPPED if side.name == IN_FORWARD else _EVERY_RANK]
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
    if ddp.name == IN_FORWARD and [process.rank for process in ddp.processes] == [0] and not _is_training_loop(ddp):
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
    """Return whether the loop around a side's call may train: by its own calls, or by the functions on the way."""
    frames = user_frames(side.frames)
    if any(re.search("(?i)eval|valid|test|predict|sample|generate", frame.function) for frame in frames[:2]):
        return False
    no_grad = any(not frame.user and frame.function.endswith("decorate_context") for frame in side.frames)
    return not no_grad and any(frame.loops for frame in frames)


def _lines_of_tests(graph: WaitGraph, side: Side) -> set[int]:
    return {test.line for test in _rank_tests(graph, side)}


def _rank_tests(graph: WaitGraph, side: Side) -> Iterator[Location]:
    """Yield the tests of the rank that a side's calls stand directly under, as far as the snapshot has the lines."""
    for frame in user_frames(side.frames):
        source = graph.snapshot.sources.get(frame.file)
        lines = source.lines if source else {}
        depth, number = _indentation(lines.get(frame.line, "")), frame.line - 1
        while number in lines and depth:
            text = lines[number]
            if text.strip() and _indentation(text) < depth:
                depth = _indentation(text)
                if _RANK_TEST.match(text):
                    yield graph.location_of(frame.file, number, frame.function)
            number -= 1


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
