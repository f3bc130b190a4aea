"""The watched process, as its sidecar sees it."""

from __future__ import annotations

import contextlib
import linecache
import os
import time

import psutil

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.integrations.sidecar import descendants
from hangdoctor.integrations.sidecar.mailbox import Mailbox, Notice, Task
from hangdoctor.settings import Settings

POLL_S = 0.1


class WatchedProcess:
    """Reads what the client left in the mailbox. Raises FileNotFoundError or NoSuchProcess if it is gone."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.mailbox = channel, Mailbox(channel, is_sidecar=True)
        job = self.mailbox.job()
        # Stdout is the client's notice pipe. Nobody may be reading it, so the notify command must not inherit it.
        self._notice_pipe = os.dup(1)
        with contextlib.suppress(OSError):
            os.dup2(2, 1)
        self.process = psutil.Process(job["pid"])
        self.settings = Settings(**job["settings"])
        self.command: tuple[str, ...] = tuple(job["command"])
        self.cwd: str = job["cwd"]
        # What to call code that is in no file, by the file name that its frames have.
        self.cell_names: dict[str, str] = {}

    def wants_watching(self) -> bool:
        """Return whether the process lives and has not closed its client."""
        try:
            alive = self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        return alive and not self.mailbox.is_closed

    def still_runs(self, task: Task, after_s: float = 0.0) -> Task | None:
        """Return a task as it stands after some seconds, or None as soon as it is over."""
        deadline = time.monotonic() + after_s
        while True:
            current = self.mailbox.task()
            if not (current and current.serial == task.serial and self.wants_watching()):
                return None
            if time.monotonic() >= deadline:
                return current
            time.sleep(POLL_S)

    def roots(self) -> list[int]:
        """Return the process, and then the orphans that it has left."""
        probed = descendants.probed(self.channel.start_times())
        return [self.process.pid, *descendants.orphans(self.process.pid, probed)]

    def read_cells(self) -> None:
        """Make the source of new notebook cells known to the collector, through `linecache`."""
        for file, shown_as, text in self.mailbox.new_sources():
            self.cell_names[file] = shown_as
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)

    def relay(self, notice: Notice) -> None:
        """Leave a notice, and wake the client's thread that shows it."""
        self.mailbox.leave(notice)
        os.write(self._notice_pipe, b"\n")
