"""What the main thread and the supervisor's thread share about a started job."""

from __future__ import annotations

import os
import queue
import signal
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hangdoctor.host import HostedJob
from hangdoctor.settings import Settings

if TYPE_CHECKING:
    from hangdoctor.collect.probe_reader.channel import Channel

ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM}
ENDED_BY_US = 124


class Run:
    """A started job, and the line from the main thread to the supervisor's."""

    def __init__(self, job: HostedJob, command: Sequence[str], settings: Settings, channel: Channel | None) -> None:
        self.job, self.command, self.settings, self.channel = job, tuple(command), settings, channel
        self.cwd = _cwd()
        self.started_at = time.time()
        self.deadline = time.monotonic() + settings.max_time
        self.events: queue.SimpleQueue[object] = queue.SimpleQueue()
        # Makes the event for Ctrl-C or SIGTERM. It runs on the main thread, before the signal is passed on.
        self.interruption: Callable[[int], object] = int
        self.returncode: int | None = None

    def on_signal(self, number: int) -> None:
        if number in ENDING_SIGNALS - self.job.ignored:
            self.events.put(self.interruption(number))


def _cwd() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""
