"""Spares the walks of threads that sleep by the hundred at one line, unless something that moves could wake them.

A thread without a reach may do anything once it is woken, so a walk that is left out never makes a proof.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from hangdoctor.collect.cpython.reach import Walk, reaches
from hangdoctor.model.reach import Reach
from hangdoctor.model.snapshot import Thread

# More threads than this with one stack are a crowd.
CROWD = 32
# How far it is followed that one thread wakes another, which wakes a third.
_ROUNDS = 4

Key = int | str


def crowd_sizes(threads: Sequence[Thread]) -> list[int]:
    """Return for each thread how many have its stack."""
    stacks = [tuple((frame.file, frame.line) for frame in thread.frames) for thread in threads]
    counts = Counter(stacks)
    return [counts[stack] for stack in stacks]


def needed_reaches(
    walks: Mapping[Key, Callable[[], Walk]], crowd: set[Key], awaited: Callable[[Key], set[str] | None]
) -> dict[Key, Reach]:
    """Return the reach of all but a crowd's sleepers. `awaited` gives what may wake one; None if it may wake itself."""
    sleepers = {key: resources for key in walks if (resources := awaited(key)) is not None} if crowd else {}
    spared = crowd & sleepers.keys()
    going = {key: start() for key, start in walks.items() if key not in spared}
    found = reaches(going)
    for _ in range(_ROUNDS):
        touched = {resource for key, reach in found.items() if key not in sleepers for resource in reach.resources}
        woken = {key for key, resources in sleepers.items() if not touched.isdisjoint(resources)}
        if not woken:
            break
        sleepers = {key: resources for key, resources in sleepers.items() if key not in woken}
        # A walk that has given up cannot be resumed.
        going = {key: going[key] for key in found} | {key: walks[key]() for key in woken & spared}
        found = reaches(going)
    return found
