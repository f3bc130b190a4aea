"""What every source of Python stacks gives the collector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from hangdoctor.collect.cpython.code import LiveFrame
from hangdoctor.model.frames import Value

MAX_FRAMES = 200


# Not frozen, which would make each of a large job's many thousands three times as slow to build.
@dataclass(slots=True)
class RawFrame:
    function: str
    file: str
    line: int
    # Addresses only: a variable's text may be data or a secret.
    variables: dict[str, int] = field(default_factory=dict)
    # Where the frame itself could be found in memory.
    live: LiveFrame | None = None


@dataclass(frozen=True)
class RawThread:
    ident: int
    tid: int | None
    name: str
    holds_gil: bool
    # Innermost first.
    frames: list[RawFrame]
    # For an asyncio task: the ident of the thread whose loop it belongs to.
    runs_on: int | None = None


class Question(NamedTuple):
    """Asks what an expression such as `self.locks[i]` is in one frame."""

    thread: RawThread
    depth: int
    expression: str
    # Whether a number or a string may be kept as it is.
    literal: bool = False


class Describer(Protocol):
    def describe(self, questions: Sequence[Question]) -> list[Value | None]:
        """Return the answer to each question, or None where it cannot be read."""


def shortened(frames: list[RawFrame]) -> list[RawFrame]:
    """Return a stack without its middle if it is very deep: a wait shows at one end and a role at the other."""
    return frames if len(frames) <= MAX_FRAMES else frames[: MAX_FRAMES - 50] + frames[-50:]
