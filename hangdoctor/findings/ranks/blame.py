"""Finds why the sides of a mismatch went different ways. The explanations are asked in order, the surest first."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import at
from hangdoctor.findings.ranks import batches, branches, calls, models
from hangdoctor.findings.ranks.sides import SAME_CALLS, Blame, Side
from hangdoctor.findings.ranks.skew import where_they_parted
from hangdoctor.model.report import Fix

_BY_STATE = (
    calls.second_thread,
    calls.unpaired,
    calls.handled_error,
    models.unused_parameters,
    branches.framework_flag,
    models.skipped_module,
)
# These go by where the sides stand, or by where they stood when they parted.
_BY_PLACE = (
    batches.out_of_data,
    branches.rank_test,
    batches.left_the_loop,
    calls.deferred,
    branches.other_branch,
    batches.extra_call,
    batches.skipped_backward,
)
_DEBUG = Fix("have torch check each collective across the ranks:", "TORCH_DISTRIBUTED_DEBUG=DETAIL")


def blame(graph: WaitGraph, sides: list[Side]) -> Blame:
    """Return the side that is probably wrong, why, and what to do."""
    if found := _first(_BY_STATE, graph, sides) or _earlier(graph, sides) or _first(_BY_PLACE, graph, sides):
        return found
    if gone := next((side for side in sides if not side.collective), None):
        return Blame(gone, [], [Fix("let every rank leave the loop together: agree on it with an all_reduce first.")])
    if sides[1:] and len(sides[-1].processes) < len(sides[-2].processes):
        return Blame(sides[-1], [f"The smaller side, {sides[-1].who}, is probably wrong."], [SAME_CALLS])
    return Blame(None, ["Nothing tells which side is wrong."], [SAME_CALLS, _DEBUG])


def _first(
    explanations: Iterable[Callable[[WaitGraph, list[Side]], Blame | None]], graph: WaitGraph, sides: list[Side]
) -> Blame | None:
    return next(filter(None, (explain(graph, sides) for explain in explanations)), None)


def _earlier(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a mismatch that began some calls before the ones that the ranks wait in."""
    if not (earlier := where_they_parted(sides)):
        return None
    other, extra = earlier
    line, number = graph.user_location(extra.frames), extra.collective and extra.collective.sequence
    found = _first(_BY_PLACE, graph, earlier) or Blame(extra, [], [SAME_CALLS])
    parted = f"They parted at #{number}: the {extra.name} of {extra.who}{at(line)} was paired with another call."
    now = next(side for side in sides if side.processes is (found.side or extra).processes)
    # A deferred call has a better line than the framework's `fit()`.
    first = [*found.first, line, *found.then[:1], graph.user_location(other.frames)]
    return found._replace(side=now, reasons=[parted, *found.reasons], first=first)
