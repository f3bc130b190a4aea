"""A job on any system that psutil knows. Orphans are found only if they were seen while they had a parent."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence

import psutil

from hangdoctor.host.base import RELAYED_SIGNALS, RESCAN_S, HostedJob


class PortableJob(HostedJob):
    """A signal to the whole process group reaches the job twice, unless the keyboard sent it: see SignalSentinel."""

    def __init__(self) -> None:
        super().__init__()
        self._released = threading.Event()
        self._seen: set[psutil.Process] = set()
        self._orphans: list[int] = []
        self._scanned_at = -RESCAN_S

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._adopt(subprocess.Popen(command, env=environment, close_fds=False))

    def _adopt(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self.pid = process, process.pid
        with contextlib.suppress(psutil.Error):
            self._seen = {psutil.Process(self.pid)}

    def serve(self, on_signal: Callable[[int], None], on_end: Callable[[], None]) -> None:
        def relay(number: int, _frame: object) -> None:
            on_signal(number)
            if not _from_keyboard(number):
                with contextlib.suppress(OSError, ValueError):
                    self._process.send_signal(number)

        def wait() -> None:
            self.returncode = self._process.wait()
            self.ended.set()
            on_end()

        for number in RELAYED_SIGNALS:
            signal.signal(number, relay)
        threading.Thread(target=wait, daemon=True).start()
        # Handlers run between waits. A signal ends no untimed wait on Windows, or when another thread receives it.
        while not self._released.wait(0.1):
            pass

    def release(self) -> None:
        self._released.set()

    def reset(self) -> None:
        # The thread that collects the status must not do so for the next command.
        self.ended.wait()
        super().reset()
        self._released.clear()
        self._orphans, self._scanned_at = [], -RESCAN_S
        # A child inherits that a signal is ignored, and `serve` has put handlers in their place.
        for number in self.ignored:
            signal.signal(number, signal.SIG_IGN)

    def roots(self, fresh: bool = False) -> list[int]:
        if fresh or time.monotonic() - self._scanned_at >= RESCAN_S:
            self._scan()
        return [self.pid, *self._orphans] if self.returncode is None else self._orphans

    def _scan(self) -> None:
        # is_running() also compares the start time, so a reused pid drops out here.
        living = {process for process in self._seen if process.is_running()}
        pids = {process.pid for process in living}
        orphans = []
        for process in list(living):
            with contextlib.suppress(psutil.Error):
                if process.ppid() not in pids:
                    living.update(process.children(recursive=True))
                    orphans.append(process.pid)
        self._seen, self._scanned_at = living, time.monotonic()
        self._orphans = sorted(pid for pid in orphans if pid != self.pid)


def _from_keyboard(number: int) -> bool:
    if sys.platform == "win32":
        return number == signal.SIGINT
    if number in (signal.SIGINT, signal.SIGQUIT):
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
