"""How well each link of a finding is known, and the confidence that follows from that."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from hangdoctor.model.report import Confidence


class Basis(IntEnum):
    """The evidence for a wait or an edge, weakest first."""

    # A last resort: two names are spelled alike, or two things happened at about the same time.
    GUESS = 1
    # The source or the role of a thread fits, but the object itself was not seen.
    SOURCE = 2
    # The thread's code was followed to the very object.
    REACHABLE = 3
    # The probe, or the error's own message, recorded it.
    RECORDED = 4
    # The kernel or the object names the thread or process, or the thread is inside a block that holds the object.
    OWNER = 5


def confidence(bases: Iterable[Basis], *, is_final: bool) -> Confidence:
    """Return the confidence of a finding from all its links. `is_final`: the job has crashed, or can never move."""
    weakest = min(bases, default=Basis.OWNER)
    if weakest is Basis.GUESS:
        return "possible"
    return "proven" if is_final and weakest >= Basis.REACHABLE else "likely"
