"""What to tell the user about a hung job's processes that hangdoctor leaves running."""

from __future__ import annotations

import time

from hangdoctor.monitor.teardown import members
from hangdoctor.run.state import Run

# Children that exit with their parent take a moment to do so.
_CHILDREN_EXIT_S, _CHILDREN_POLL_S = 0.5, 0.1


def still_running_note(run: Run) -> str:
    count = len(members(run.fresh_roots))
    return f"The job is still running; Ctrl-C ends {'it' if count <= 1 else f'all {count} processes'}."


def left_running(run: Run) -> list[int]:
    """Return the pids that have outlived the command."""
    deadline = time.monotonic() + _CHILDREN_EXIT_S
    while (left := members(run.fresh_roots)) and time.monotonic() < deadline:
        time.sleep(_CHILDREN_POLL_S)
    return [process.pid for process in left]
