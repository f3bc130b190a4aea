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

# A sender that walks the process tree reaches the witness a little after hangdoctor.
_PATIENCE_S = 0.1
_COMMANDS = (["cat"], [sys.executable, "-ISc", "import os; os.read(0, 1)"])


class SignalSentinel:
    """Use it on a thread that blocks the signals in question, since the process inherits that mask."""

    def __init__(self) -> None:
        # The witness reads this pipe, so it goes when hangdoctor goes, however that happens.
        self._reader, self._writer = os.pipe()
        self._owed: set[int] = set()
        self.pid = self._spawn()

    def saw(self, number: int) -> bool:
        """Return whether a signal that hangdoctor just received was a broadcast."""
        if self.pid is None:
            self.pid = self._spawn()
            return False
        owed = number in self._owed
        self._owed.discard(number)
        deadline = time.monotonic() + (0 if owed else _PATIENCE_S)
        while number not in _pending(self.pid):
            if time.monotonic() >= deadline:
                return owed
            time.sleep(0.002)
        # A pending signal cannot be cleared from outside, so a new witness takes over, with no gap between the two.
        spent, self.pid = self.pid, self._spawn()
        self._owed |= _pending(spent) & signal.sigpending()
        _dismiss(spent)
        return True

    def close(self) -> None:
        _dismiss(self.pid)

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


def _dismiss(pid: int | None) -> None:
    if pid is not None:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
