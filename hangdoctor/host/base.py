"""What the supervisor needs from an operating system."""

from __future__ import annotations

import abc
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence

# SIGUSR1, SIGUSR2, SIGURG and SIGXCPU are how schedulers ask for a checkpoint.
_RELAYED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGURG", "SIGXCPU")
RELAYED_SIGNALS = frozenset(int(getattr(signal, name)) for name in _RELAYED if hasattr(signal, name))
# Looking for orphans costs more than all else that a healthy job's tick does.
RESCAN_S = 2.0


class HostedJob(abc.ABC):
    """A command and its descendants. `start` and `serve` run on the main thread, the rest on any."""

    pid: int
    # As subprocess gives it: negative for a signal. None until `ended` is set.
    returncode: int | None = None

    def __init__(self) -> None:
        self.ended = threading.Event()
        # As under nohup. The job inherits that, so these do not mean that it is asked to end.
        self.ignored = {number for number in RELAYED_SIGNALS if signal.getsignal(number) == signal.SIG_IGN}

    def environment(self) -> dict[str, str]:
        """Return the environment that hangdoctor was given."""
        return dict(os.environ)

    @abc.abstractmethod
    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """Start the command on hangdoctor's own streams, or raise OSError."""

    @abc.abstractmethod
    def serve(self, on_signal: Callable[[int], None], on_end: Callable[[], None]) -> None:
        """Pass signals on and notice the command's end, until `release`. The callbacks must not block."""

    @abc.abstractmethod
    def release(self) -> None:
        """Make `serve` return."""

    @abc.abstractmethod
    def roots(self, fresh: bool = False) -> list[int]:
        """Return the command's pid while it runs, then the job's orphans, some seconds old unless `fresh`."""

    def reset(self) -> None:
        """Get ready for another `start`, on the main thread, once `serve` has returned and every process is gone."""
        self.returncode = None
        self.ended.clear()

    def pending_signals(self) -> set[int]:
        """Return the signals that have come since `serve` returned, and that no callback has had."""
        return set()

    def kill(self) -> None:  # noqa: B027
        """End the whole job in one step, where the platform can. Teardown then kills each process that is left."""

    def close(self) -> None:  # noqa: B027
        """End hangdoctor's own helpers. The job's processes stay."""
