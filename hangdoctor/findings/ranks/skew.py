"""Finds an earlier collective that one rank made and another did not.

If it happens to fit the other's next call, both go on, one call apart, and wait only where two calls no longer fit.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import permutations

from hangdoctor.analyze.waits.collectives import collective_call, operation_family
from hangdoctor.findings.ranks.sides import Side
from hangdoctor.model.history import Collective

_SIDES_COMPARED, _MOST_EXTRA_CALLS = 3, 8


def where_they_parted(sides: list[Side]) -> list[Side]:
    """Return two sides as they stood at the first call that was paired by mistake, the one with calls to spare last."""
    for side, other in permutations(sides[:_SIDES_COMPARED], 2):
        if (entry := side.collective) and entry.sequence and not side.in_background:
            own, theirs = (one.state.history.get(entry.group, {}) for one in (side, other))
            number = first_extra(own, theirs, entry.sequence)
            earlier = [_at(one, entry.group, number) for one in (other, side)] if number else []
            # A backward pass that only one rank made is the other's omission, which the batches tell of.
            if earlier and all(one.frames for one in earlier) and not earlier[1].in_model:
                return earlier
    return []


def first_extra(own: Mapping[int, int], theirs: Mapping[int, int], last: int) -> int | None:
    """Return the number of the first of some calls after which one rank repeats the other's sites, that many later."""
    if last not in own or own[last] == theirs.get(last):
        return None
    for shift in range(1, _MOST_EXTRA_CALLS + 1):
        number = last
        while number in own and own[number] == theirs.get(number - shift):
            number -= 1
        first = number - shift + 1
        were_alike = first - 1 in own and own[first - 1] == theirs.get(first - 1)
        if number < last and were_alike and first in own and first in theirs and own[first] != theirs[first]:
            return first
    return None


def _at(side: Side, group: str, number: int) -> Side:
    sites = (site for site in side.state.sites if site.id == side.state.history[group][number])
    if not (site := next(sites, None)):
        return Side(side.processes)
    call = collective_call(operation_family(site.operation) or site.operation)
    return Side(side.processes, call, Collective(site.operation, number, group, finished=True), site.frames)
