"""Whether a job stands in a debugger or at a notebook's prompt, where a person will let it go on."""

from __future__ import annotations

from hangdoctor.libraries.prompts import prompts_on_stdin, prompts_over_socket
from hangdoctor.model.snapshot import Process, Snapshot


def is_at_a_prompt(snapshot: Snapshot) -> bool:
    """Return whether any thread of the job is at a debugger's or a notebook's prompt that a person can answer."""
    return any(map(_can_be_answered, snapshot.processes))


def _can_be_answered(process: Process) -> bool:
    frames = [frame for thread in process.threads for frame in thread.frames]
    # With no terminal on stdin, pdb is a forgotten `breakpoint()`, which is a hang.
    return any(map(prompts_over_socket, frames)) or (_has_terminal(process) and any(map(prompts_on_stdin, frames)))


def _has_terminal(process: Process) -> bool:
    stdin = process.files.get(0)
    return stdin is not None and stdin.kind == "terminal"
