"""Whether two ranks' collectives answer each other."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import prod

from hangdoctor.analyze.waits.collectives import operation_family
from hangdoctor.model.history import Collective

# Every member has to give these a tensor of the same size.
_SAME_SIZE = ("all_reduce", "broadcast", "reduce")
_OTHER_HALF = {"send": "recv", "recv": "send"}


def is_point_to_point(entry: Collective) -> bool:
    return operation_family(entry.operation) in _OTHER_HALF


def answers(entry: Collective, rank: int | None, other: Collective) -> bool:
    """Return whether another rank's entry is the other half of a rank's send or receive."""
    is_opposite = operation_family(other.operation) == _OTHER_HALF[operation_family(entry.operation)]
    return is_opposite and not other.finished and other.members == (rank,) and other.group == entry.group


def size_of(entry: Collective) -> Hashable:
    """Return what must be equal on all ranks about an operation's tensors. A backend gets counts, and no shapes."""
    if operation_family(entry.operation) not in _SAME_SIZE or not entry.sizes:
        return None
    shapes = [shape.split("x") for shape in entry.sizes.split(", ")]
    is_numeric = all(length.isdecimal() for shape in shapes for length in shape)
    return tuple(prod(map(int, shape)) for shape in shapes) if is_numeric else entry.sizes


def same_operation(one: Collective, other: Collective) -> bool:
    (first, first_size), (second, second_size) = _as_issued(one), _as_issued(other)
    return not first or not second or (first == second and (not first_size or second_size in (None, first_size)))


def same_turn(own: Collective, entries: Iterable[Collective]) -> list[Collective]:
    """Return those of some entries that have a collective's number in its group. A batch has several."""
    return [entry for entry in entries if (entry.group, entry.sequence) == (own.group, own.sequence)]


def contradicting(own: Collective, entries: Iterable[Collective]) -> Collective | None:
    """Return the entry of another rank that has a collective's number, and is another operation."""
    found = same_turn(own, entries) if own.sequence is not None else []
    return None if any(same_operation(own, entry) for entry in found) else next(iter(found), None)


def _as_issued(entry: Collective) -> tuple[str, Hashable]:
    family = operation_family(entry.operation)
    # NCCL's barrier is an all_reduce of one element.
    return ("all_reduce", (1,)) if (family, entry.backend) == ("barrier", "nccl") else (family, size_of(entry))
