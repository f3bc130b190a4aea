"""A process that watches another from outside, task by task, and exits when that one does."""

from __future__ import annotations

import contextlib
import time
from functools import cached_property
from typing import TYPE_CHECKING

import psutil

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.regions import Folder
from hangdoctor.integrations.sidecar.watched import POLL_S, WatchedProcess
from hangdoctor.monitor.console import Console
from hangdoctor.probe import protocol

if TYPE_CHECKING:
    from hangdoctor.integrations.sidecar.tasks import TaskWatcher

# Most tests and cells are over sooner than this, and then cost the sidecar nothing.
_SHORT_TASK_S = 0.5
_SWEEP_S = 5.0


def main(variable: str) -> None:
    """Watch the process that a channel's mailbox names."""
    address, console = protocol.Address.parse(variable), Console()
    assert address
    try:
        # A short job may be over, or have closed its client, before the sidecar is up.
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            Sidecar(WatchedProcess(Channel.at(address)), console).run()
    except Exception as error:
        console.warn_of(error, "the watchdog failed, so no hang will be noticed")
    finally:
        if address.folder:
            Folder(address.folder).remove()
        console.drain()


class Sidecar:
    """Waits for a task that lasts. The monitor and the analysis are not loaded before there is one."""

    def __init__(self, watched: WatchedProcess, console: Console) -> None:
        self._watched, self._console = watched, console

    def run(self) -> None:
        watched, swept_at = self._watched, time.monotonic()
        while watched.wants_watching():
            task = watched.mailbox.task()
            if task and watched.still_runs(task, _SHORT_TASK_S):
                self._task_watcher.watch(task)
            time.sleep(POLL_S)
            if task or time.monotonic() - swept_at > _SWEEP_S:
                # Reading the channel records when processes ended, and frees their regions.
                watched.read_cells()
                watched.channel.read_counters()
                swept_at = time.monotonic()

    @cached_property
    def _task_watcher(self) -> TaskWatcher:
        from hangdoctor.integrations.sidecar.tasks import TaskWatcher

        return TaskWatcher(self._watched, self._console)
