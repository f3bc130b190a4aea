"""What outlasts one start of the command: the time limit, a request to stop, and the attempts that hung."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from hangdoctor.settings import Settings

if TYPE_CHECKING:
    from pathlib import Path


class Series:
    """All the attempts of one `hangdoctor run`."""

    def __init__(self, settings: Settings) -> None:
        self.deadline = time.monotonic() + settings.max_time
        # The first signal that asked the job to end. No restart follows it, even if the job works on.
        self.stop_signal: int | None = None
        self.restarts = 0
        # The run folder of each attempt that hung.
        self.hung: list[Path] = []
        self.attempts = 1

    def summary(self, cwd: str) -> str:
        """Return how many attempts hung and where their reports are, or nothing if none did."""
        if not self.hung:
            return ""
        last = self.hung[-1]
        shown = last.relative_to(cwd) if last.is_relative_to(cwd) else last
        if len(self.hung) == 1:
            return "1 attempt hung" + (f"; its report is in {shown}" if last.is_dir() else "")
        return f"{len(self.hung)} attempts hung" + (f"; their reports are in {shown.parent}" if last.is_dir() else "")
