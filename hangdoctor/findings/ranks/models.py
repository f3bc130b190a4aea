"""Mismatches that come from ranks which used different parts of one model."""

from __future__ import annotations

from collections.abc import Sequence

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import at
from hangdoctor.findings.ranks.sides import Blame, Side, others
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.spec import Place
from hangdoctor.model.ranks import Named
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.waits import ResourceType

_NAMES_SHOWN = 4


def unused_parameters(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a rank that has left backward() without reducing the gradients that it did not compute."""
    side = next((side for side in sides if side.state.unused_parameters), None)
    reducing = next((other for other in sides if other.call.type is ResourceType.DDP_BACKWARD), None)
    if side is None or reducing is None:
        return None
    unused = side.state.unused_parameters
    lines = _lines(graph, unused[0])
    reason = f"{_names(unused)} got no gradient on {side.who}, so DDP did not reduce there.{_usage(lines)}"
    option = reducing.spelled("unused parameters") or "DistributedDataParallel(..., find_unused_parameters=True)"
    fixes = (
        Fix("let DDP look for them at each step:", option),
        Fix("use every parameter on every rank, if need be with its output times zero."),
    )
    return Blame(side, [reason], fixes, first=lines, summary=f"{side.who} left some of DDP's parameters unused.")


def skipped_module(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a rank that has gone past a sharded module without calling it."""
    for side in sides:
        own = {called.name for called in side.state.sharded_calls}
        for other in others(sides, side) if own else ():
            theirs = other.state.sharded_calls
            # It may just not have got to the later ones yet, unless its forward pass is over.
            is_over = find(side.frames, Place.BACKWARD) or own - {called.name for called in theirs}
            last = len(theirs) if is_over else max((n for n, one in enumerate(theirs) if one.name in own), default=0)
            if skipped := [called for called in theirs[:last] if called.name not in own]:
                return _of_skipped(graph, side, other, skipped)
    return None


def _of_skipped(graph: WaitGraph, side: Side, other: Side, skipped: list[Named]) -> Blame:
    lines = _lines(graph, skipped[0])
    reason = f"{_names(skipped)} ran on {other.who} in this step, and FSDP gathers for each call.{_usage(lines)}"
    fixes = (
        Fix("call it on every rank; without an input, on a dummy one, and add that output times zero to the result."),
        Fix("do not shard it by itself, so that its parent's collectives cover it."),
    )
    summary = f"{side.who} skipped the sharded module `{skipped[0].name}`, and so its collectives."
    return Blame(side, [reason], fixes, first=lines, summary=summary)


def _names(parts: Sequence[Named]) -> str:
    more = f" and {len(parts) - _NAMES_SHOWN} more" if parts[_NAMES_SHOWN:] else ""
    return ", ".join(f"`{part.name}`" for part in parts[:_NAMES_SHOWN]) + more


def _lines(graph: WaitGraph, part: Named) -> list[Location]:
    """Return the line that uses a part of the model, and the `if` around that."""
    if not (frame := part.frame):
        return []
    return [graph.location(frame), *(graph.location_of(frame.file, g.line, frame.function) for g in frame.guards[:1])]


def _usage(lines: list[Location]) -> str:
    under = f", under `{lines[1].source}`" if lines[1:] else ""
    return f" The call is{at(lines[0])}{under}." if lines else ""
