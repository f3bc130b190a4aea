"""What running jobs are doing. Its JSON is a public contract: fields are only ever added.

All strings are plain text, and many come from the job. A renderer escapes them for its format.
"""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.base import Published
from hangdoctor.model.report import Finding, Location, Step
from hangdoctor.model.slowdown import Unit
from hangdoctor.model.snapshot import ChainState


class Position(Published, frozen=True):
    """Processes, or threads on the wait chain, that stand at the same line."""

    who: str
    count: int
    # `waits for a batch`, `are idle`, `is at`.
    doing: str
    # The user's line, or failing that a library's.
    location: Location | None = None
    pids: tuple[int, ...] = ()


class Stall(Published, frozen=True):
    """What a job that makes no progress waits for."""

    # As of the latest sample: `train.py is waiting (no batch for 30 s; usually every 0.2 s)`
    headline: str
    chain: tuple[Step, ...] = ()
    # The live thread at the end of the chain, with the user's line that is nearest to it.
    end: Position | None = None
    # The cause that would hold if the job is stuck.
    finding: Finding | None = None


class Rate(Published, frozen=True):
    """How fast a job goes, in optimizer steps if it makes any, else in batches or calls of `hangdoctor.progress()`."""

    unit: Unit
    # Over the last 10 s, or the last 10 units if those took longer.
    per_second: float
    # Over up to 10 minutes before that. Null, and so is the trend, while there is too little to compare with.
    earlier_per_second: float | None = None
    trend: Literal["rising", "steady", "falling"] | None = None
    # Units per second in consecutive intervals, the latest last.
    history: tuple[float, ...] = ()
    interval_s: float = 0.0


class Job(Published, frozen=True):
    """One supervised command on one machine."""

    # The command's.
    pid: int
    state: ChainState
    # With several ranks, those of the furthest. Null if the supervisor did not answer.
    batches: int | None = None
    steps: int | None = None
    rate: Rate | None = None
    # The recent share of time in which the training loop waited for a DataLoader, from 0 to 1.
    data_wait: float | None = None
    # The time since the last progress.
    stalled_s: float | None = None
    # When a hang will be called, if there is no progress from now on. Null if never, or if it has been.
    alarm_in_s: float | None = None
    # Whether the present stall has been reported as a hang.
    reported: bool = False
    # `report`, `kill` or `restart`; under pytest, `fail`.
    on_hang: str = ""
    # A short name for the job: its script, or the running test or cell.
    name: str = ""
    command: tuple[str, ...] = ()
    cwd: str = ""
    host: str = ""
    supervisor_pid: int = 0
    # In a job of several machines, the ranks of this one.
    ranks: tuple[int, ...] = ()
    running_s: float | None = None
    # How old these figures are. They are fresh, unless they come from a report folder.
    age_s: float = 0.0
    # False for a supervisor that is suspended or silent, so that the other fields are old or missing.
    answering: bool = True
    # These two are filled in only when one job is asked for.
    positions: tuple[Position, ...] = ()
    stall: Stall | None = None


class Status(Published, frozen=True):
    """What `hangdoctor status` prints."""

    jobs: tuple[Job, ...] = ()
