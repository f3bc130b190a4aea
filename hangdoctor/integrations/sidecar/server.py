"""A process that watches another from outside, task by task, and leaves when that one does."""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import time
from typing import TYPE_CHECKING

import psutil

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.integrations.sidecar import descendants
from hangdoctor.integrations.sidecar.mailbox import Mailbox, Task
from hangdoctor.monitor.console import Console
from hangdoctor.settings import Settings

if TYPE_CHECKING:
    from hangdoctor.integrations.sidecar.filters import ThreadPlace
    from hangdoctor.monitor.watchdog import Watchdog

POLL_S = 0.1
# Most tests and cells are over sooner than this, and then cost the sidecar nothing.
_PATIENCE_S = 0.5
_SWEEP_S = 5.0


def main(folder: str) -> None:
    """Watch the process that the channel's folder names."""
    channel, console = Channel(folder), Console()
    try:
        # A short job may be over, or have closed its link, before the sidecar is up.
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            Sidecar(channel, console).run()
    except Exception as error:
        console.warn_of(error, "the watchdog failed, so no hang will be noticed")
    finally:
        channel.close()
        console.drain()


class Sidecar:
    """The watched process as seen from outside, and the loop that runs the watchdog on it."""

    def __init__(self, channel: Channel, console: Console) -> None:
        job = json.loads((channel.folder / "job").read_text())
        # A command line may hold secrets.
        (channel.folder / "job").unlink()
        # Nobody may be reading stdout, and the notify command inherits it.
        self.doorbell = os.dup(1)
        with contextlib.suppress(OSError):
            os.dup2(2, 1)
        self.channel, self.console, self.mailbox = channel, console, Mailbox(channel.folder)
        self.process = psutil.Process(job["pid"])
        self.settings = Settings(*job["settings"])
        self.cwd: str = job["cwd"]
        # By file name, what to call code that is in no file.
        self.cell_names: dict[str, str] = {}
        self.stranded: set[ThreadPlace] = set()
        self._command = tuple(job["command"])
        self._sources_read = 0
        self._watchdog: Watchdog | None = None

    def run(self) -> None:
        swept = time.monotonic()
        while self.attended():
            if (task := self.mailbox.task()) and self.outlasts(task, _PATIENCE_S):
                self._watch(task)
            time.sleep(POLL_S)
            if task or time.monotonic() - swept > _SWEEP_S:
                # Reading the channel is what dates the end of a process, and clears away its files.
                self.channel.read_counters()
                swept = time.monotonic()

    def attended(self) -> bool:
        """Return whether the process lives and still wants watching."""
        try:
            alive = self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        return alive and self.channel.folder.exists()

    def outlasts(self, task: Task, seconds: float) -> Task | None:
        """Wait while a task runs. Return it as it now stands, or None as soon as it is over."""
        deadline = time.monotonic() + seconds
        while True:
            current = self.mailbox.task()
            if not (current and current.serial == task.serial and self.attended()):
                return None
            if time.monotonic() >= deadline:
                return current
            time.sleep(POLL_S)

    def roots(self) -> list[int]:
        return [self.process.pid, *descendants.orphans(self.process.pid, descendants.probed(self.channel.folder))]

    def _watch(self, task: Task) -> None:
        from hangdoctor.collect.dataloader.sampler import LoaderSampler
        from hangdoctor.integrations.sidecar.actions import Responder
        from hangdoctor.monitor.watchdog import TICK_S, Hang, Limits, Recovered, watch_job

        self._read_sources()
        limits = Limits(task.stall_s, task.busy_s, self.settings.ci)
        self._watchdog = self._watchdog or watch_job(self.roots, self.channel, self._command, self.cwd, limits)
        # A test stands alone. A cell has no mark, because it builds on what earlier cells did.
        since = max(1.0, descendants.time_of(task.since))
        self._watchdog.restart(limits, task.label, since)
        responder, loading = Responder(self, task), LoaderSampler(self.channel)
        while self.outlasts(task, TICK_S):
            try:
                event = self._watchdog.tick()
                loading.tick()
                if isinstance(event, Hang) and not responder.hang(loading.fill(event.snapshot)):
                    self._watchdog.restart(limits, task.label, since)
                elif isinstance(event, Recovered):
                    responder.recovered(event.snapshot)
            except Exception as error:
                if self.attended():
                    self.console.warn_of(error, "the watchdog failed, so a hang may go unnoticed")

    def _read_sources(self) -> None:
        sources, self._sources_read = self.mailbox.sources(self._sources_read)
        for file, shown_as, text in sources:
            self.cell_names[file] = shown_as
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
