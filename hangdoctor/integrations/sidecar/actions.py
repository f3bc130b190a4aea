"""The sidecar's strategies for a hung task, one for each `mailbox.Response`."""

from __future__ import annotations

import contextlib
import os
import signal
from dataclasses import dataclass

import psutil

from hangdoctor.integrations.sidecar import descendants
from hangdoctor.integrations.sidecar.mailbox import Notice, Task
from hangdoctor.integrations.sidecar.watched import WatchedProcess
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.hang_handler import HangHandler, LeaveRunning, Strategy
from hangdoctor.monitor.teardown import members, tear_down
from hangdoctor.probe import protocol
from hangdoctor.redact import mask
from hangdoctor.render import outline, terminal
from hangdoctor.render.plain import counted, place

# Ignored by default, so it is harmless if the test has reset the handler. pytest-timeout has SIGALRM.
_INTERRUPT = getattr(signal, "SIGURG", None)
# A main thread that can run a Python handler at all does so within this time, even on a loaded machine.
_HANDLER_S = 3.0
# Each `finally` or `__exit__` on the way out may block again.
_INTERRUPTS = 4


def strategy_for(task: Task, watched: WatchedProcess, console: Console) -> Strategy:
    """Return the strategy that a task asks for."""
    match task.response:
        case "report":
            return LeaveRunning(lambda: f"Process {watched.process.pid} is still running.")
        case "relay":
            return _ShowUnderCell(task, watched, console)
        case "kill":
            return _EndTree(task, watched, console)
        case "interrupt":
            return _FailTest(task, watched, console)
        case "exit":
            return _ExitPytest(task, watched, console)


@dataclass(frozen=True)
class _Action:
    """The steps that the strategies share."""

    task: Task
    watched: WatchedProcess
    console: Console

    def notice(self, handler: HangHandler, report: Report, *notes: str) -> Notice:
        """Return the report as text, for the watched process to show."""
        footer = handler.reporter.footer(notes)
        text = terminal.render(report, show_all=self.watched.settings.all, footer=footer)
        cause = next((finding.rule for finding in outline.causes(report)), "hang")
        location = outline.culprit(report)
        title = f"{cause} at {place(location)}" if location else cause
        return Notice(self.task.serial, title, text)

    def send(self, notice: Notice) -> None:
        """Leave a notice, and signal the watched process to act on it."""
        self.watched.mailbox.leave(notice)
        if _INTERRUPT:
            with contextlib.suppress(psutil.Error):
                self.watched.process.send_signal(_INTERRUPT)

    def show_before_ending(self, handler: HangHandler, report: Report, *notes: str) -> None:
        """Finish printing and notifying. In a container, the sidecar is killed when the watched process exits."""
        handler.reporter.show(report, notes)
        self.console.drain()
        handler.reporter.wait()

    def end_tree(self, handler: HangHandler, snapshot: Snapshot, *notes: str) -> None:
        """Print the report, and end the watched process with all its descendants."""
        report = handler.save(amend(snapshot, ended_by="hangdoctor"))
        processes = counted(len(members(self.watched.roots)), "process", "processes")
        self.show_before_ending(handler, report, *notes, f"Ending {processes}.")
        for survivor in tear_down(self.watched.roots, self.watched.settings.grace).survivors:
            self.console.warn(f"pid {survivor.pid} could not be ended: {survivor.reason}")


class _ShowUnderCell(_Action):
    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None:
        self.watched.relay(self.notice(handler, report, "The cell is still running; interrupt the kernel to stop it."))


class _EndTree(_Action):
    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None:
        self.end_tree(handler, snapshot)


class _FailTest(_Action):
    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None:
        if not self._interrupt(self.notice(handler, report)):
            self.end_tree(handler, snapshot, f"{mask(self.task.label)} cannot be interrupted, so the run ends here.")

    def _interrupt(self, notice: Notice) -> bool:
        """Return whether the test could be brought to an end."""
        watched = self.watched
        for attempt in range(_INTERRUPTS):
            self.send(notice)
            task = watched.still_runs(self.task, _HANDLER_S)
            if task and task.acknowledged:
                task = watched.still_runs(task, watched.settings.grace - _HANDLER_S)
            if not task:
                return True
            if attempt and not task.acknowledged:
                return False
            # The test's processes are spared at first, because a pool cannot shut down once a worker has died holding
            # its lock. Now their end may be what frees a join, or a native call such as a collective.
            self._end_processes_since(task.since)
        return False

    def _end_processes_since(self, since: descendants.Mark) -> None:
        channel = self.watched.channel
        variable = (protocol.VARIABLE, str(channel.address(os.getpid())))
        probed = descendants.probed(channel.start_times())
        tops = descendants.started_since(since, self.watched.process.pid, probed, variable)
        tear_down(tops.copy, grace_s=0)


class _ExitPytest(_Action):
    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None:
        self.show_before_ending(handler, report, "pytest cannot go on, so the run ends here.")
        # Listed first: once pytest has exited, its descendants cannot be found.
        processes = members(self.watched.roots)
        self.send(self.notice(handler, report))
        self.watched.still_runs(self.task, _HANDLER_S)
        tear_down(lambda: [process.pid for process in processes if process.is_running()], grace_s=0)
