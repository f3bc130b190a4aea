"""Whether a job stands in a debugger or at a notebook's prompt, where a person will let it go on."""

from __future__ import annotations

import re

from hangdoctor.model.snapshot import Process, Snapshot

# Both match `file:function`. pydevd (PyCharm and VS Code) and a notebook's `input()` reach their user over a socket.
_OVER_A_SOCKET = re.compile(r"/pydevd\.py:.*do_wait_suspend$|/ipykernel/.*_input_request$")
# pdb and its relatives read stdin. With no terminal there, it is a forgotten `breakpoint()`, which is a hang.
_ON_STDIN = re.compile(r"(db|debugger)\.py:(\w+\.)?interaction$")


def is_at_a_prompt(snapshot: Snapshot) -> bool:
    """Return whether any thread of the job is at a debugger's or a notebook's prompt that a person can answer."""
    return any(
        _runs(process, _OVER_A_SOCKET) or (_has_terminal(process) and _runs(process, _ON_STDIN))
        for process in snapshot.processes
    )


def _runs(process: Process, place: re.Pattern[str]) -> bool:
    frames = (frame for thread in process.threads for frame in thread.frames)
    return any(place.search(f"{frame.file}:{frame.function}") for frame in frames)


def _has_terminal(process: Process) -> bool:
    stdin = process.files.get(0)
    return stdin is not None and stdin.kind == "terminal"
