"""What a rule is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.report import Finding

Matcher = Callable[[WaitGraph], Finding | None]


@dataclass(frozen=True)
class Rule:
    """One cause. `hangdoctor explain` and the catalog page are made from its text."""

    name: str
    # A hang rule is asked about hangs, a crash rule about failures and hangs, and an advice rule always.
    kind: Literal["hang", "crash", "advice"]
    what: str
    why: str
    recognised: str
    # (title, address)
    references: tuple[tuple[str, str], ...]
    match: Matcher
    # Further cases of the same cause, which are asked only once no rule's `match` has named a hang, or a failure.
    after_hang: tuple[Matcher, ...] = ()
    after_failure: tuple[Matcher, ...] = ()
