"""Finds why the sides of a mismatch went different ways. The explanations are asked in order, the surest first."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.ranks import batches, branches, calls, models
from hangdoctor.findings.ranks.sides import SAME_CALLS, Blame, Side
from hangdoctor.model.report import Fix

_EXPLANATIONS = (
    calls.second_thread,
    calls.unpaired,
    calls.handled_error,
    models.unused_parameters,
    branches.framework_flag,
    branches.rank_test,
    batches.left_the_loop,
    calls.deferred,
    models.skipped_module,
    branches.other_branch,
    batches.extra_call,
    batches.skipped_backward,
)
_DEBUG = Fix("have torch check each collective across the ranks:", "TORCH_DISTRIBUTED_DEBUG=DETAIL")


def blame(graph: WaitGraph, sides: list[Side]) -> Blame:
    """Return the side that is probably wrong, why, and what to do."""
    if found := next(filter(None, (explain(graph, sides) for explain in _EXPLANATIONS)), None):
        return found
    if gone := next((side for side in sides if not side.collective), None):
        return Blame(gone, [], [Fix("let every rank leave the loop together: agree on it with an all_reduce first.")])
    if sides[1:] and len(sides[-1].processes) < len(sides[-2].processes):
        return Blame(sides[-1], [f"The smaller side, {sides[-1].who}, is probably wrong."], [SAME_CALLS])
    return Blame(None, ["Nothing tells which side is wrong."], [SAME_CALLS, _DEBUG])
