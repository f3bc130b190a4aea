"""Runs one of the user's shell commands beside the job, with a deadline."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping

import psutil

from hangdoctor.host.base import RELAYED_SIGNALS


def run_shell(line: str, environment: Mapping[str, str], seconds: float) -> int | None:
    """Return the command's status, or None if it had to be ended. Its output goes to stderr: stdout is the job's."""
    if sys.platform == "win32":
        shell = psutil.Popen(line, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=2)
    else:
        # Unlike subprocess, this can undo the supervisor's blocking of signals without running Python after a fork.
        pid = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", line],
            environment,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
            setsid=True,
            setsigmask=(),
            setsigdef=(*RELAYED_SIGNALS, signal.SIGPIPE),
        )
        shell = psutil.Process(pid)
    try:
        return int(shell.wait(seconds) or 0)
    except psutil.TimeoutExpired:
        for process in [shell, *shell.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(psutil.Error):
            shell.wait(1)
        return None
