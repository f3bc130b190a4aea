"""What a team, or hangdoctor itself, has declared about a library. The field names are those of the TOML form."""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.base import Record

# A free slot of a bounded pool; a server's reply; a lock file; the library's own threads.
Awaited = Literal["slot", "reply", "lock-file", "work"]


class DeclaredWait(Record, frozen=True):
    """A function of the library that waits."""

    # `module:function`, which may be a shell pattern.
    call: str
    on: Awaited
    # Reads on from "waits for": `a free connection`.
    what: str = ""


class Advice(Record, frozen=True):
    """What to do when a rule finds its cause inside the library."""

    rules: tuple[str, ...]
    text: str
    code: str = ""
    # It holds only on a stack with this `module:function`, or under the user's call of this bare function name.
    call: str = ""


class Entry(Record, frozen=True):
    """One library."""

    # Its top-level import name.
    package: str
    waits: tuple[DeclaredWait, ...] = ()
    # Its threads that only serve the library: patterns of their names, or of a `module:function` that they run.
    plumbing: tuple[str, ...] = ()
    advice: tuple[Advice, ...] = ()
    # If it starts processes: the call that has it start them without fork.
    without_fork: str = ""
    # Whether it ends, on purpose, a forked child that uses it after its parent did.
    ends_forked_children: bool = False
