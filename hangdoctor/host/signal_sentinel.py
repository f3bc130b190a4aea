"""Tells a signal that was sent to hangdoctor alone from one that the job has too (Linux).

`si_code` cannot: kill and killpg both give SI_USER. So an idle process stands in the same group with the signals
blocked, and what shows as pending there was a broadcast. It is `cat` rather than a fork, because a signal sent to
hangdoctor by name must not reach it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time

# A sender that walks the process tree reaches the sentinel a little after hangdoctor.
_PATIENCE_S = 0.1
_POLL_S = 0.002
_COMMANDS = (["cat"], [sys.executable, "-ISc", "import os; os.read(0, 1)"])


class SignalSentinel:
    """Use it on a thread that blocks the signals in question, since the process inherits that mask."""

    def __init__(self) -> None:
        # The sentinel reads this pipe, so it exits when hangdoctor does, however that happens.
        self._reader, self._writer = os.pipe()
        # Broadcasts that a replaced sentinel received, and that hangdoctor has yet to handle.
        self._unhandled: set[int] = set()
        self.pid = self._spawn()

    def saw(self, number: int) -> bool:
        """Return whether a signal that hangdoctor just received was a broadcast."""
        if self.pid is None:
            self.pid = self._spawn()
            return False
        seen_earlier = number in self._unhandled
        self._unhandled.discard(number)
        deadline = time.monotonic() + (0 if seen_earlier else _PATIENCE_S)
        while number not in _pending(self.pid):
            if time.monotonic() >= deadline:
                return seen_earlier
            time.sleep(_POLL_S)
        # A pending signal cannot be cleared from outside, so a new sentinel takes over, with no gap between the two.
        used, self.pid = self.pid, self._spawn()
        self._unhandled |= _pending(used) & signal.sigpending()
        _end(used)
        return True

    def close(self) -> None:
        _end(self.pid)
        os.close(self._reader)
        os.close(self._writer)

    def _spawn(self) -> int | None:
        streams = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
        for command in _COMMANDS:
            with contextlib.suppress(OSError):
                actions = [(os.POSIX_SPAWN_DUP2, self._reader, 0), *streams]
                return os.posix_spawnp(command[0], command, {}, file_actions=actions)
        return None


def _pending(pid: int | None) -> set[int]:
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/status", "rb") as status:
        mask = int(status.read().split(b"\nShdPnd:")[1].split()[0], 16)
        return {number for number in range(1, 32) if mask >> (number - 1) & 1}
    return set()


def _end(pid: int | None) -> None:
    if pid is not None:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
