"""An attempt that torch's own timeout ended was hung, though no hang was called."""

from __future__ import annotations

from msgspec.structs import replace

from hangdoctor.analyze.before_timeout import before_timeout
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.snapshot import Snapshot, amend

_GAP = "A timeout of torch's own ended this attempt first, so this is the last sample before it."


def hang_before_timeout(failed: Snapshot) -> Snapshot | None:
    """Return a failed job as it last stood, if a timeout ended it during a stall."""
    stalled = before_timeout(WaitGraph(failed))
    return as_hang(stalled.snapshot) if stalled else None


def as_hang(stall: Snapshot) -> Snapshot:
    """Return the last sample before a timeout, with the verdict that it did not get in time."""
    return amend(replace(stall, gaps=(*stall.gaps, _GAP)), verdict="hang")
