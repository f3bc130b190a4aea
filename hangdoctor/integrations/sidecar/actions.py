"""What the sidecar does about a hang: see `board.Response`."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from typing import TYPE_CHECKING

import msgspec
import psutil

from hangdoctor.integrations.sidecar import descendants, filters
from hangdoctor.integrations.sidecar.mailbox import Notice, Task
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.reporter import Reporter
from hangdoctor.monitor.teardown import members, tear_down
from hangdoctor.probe import protocol
from hangdoctor.render import outline, terminal
from hangdoctor.render.plain import counted, place, visible

if TYPE_CHECKING:
    from hangdoctor.integrations.sidecar.server import Sidecar

# Ignored by default, so it is harmless if the test has reset the handler. pytest-timeout has SIGALRM.
_INTERRUPT = getattr(signal, "SIGURG", None)
# A main thread that can run a Python handler at all does so within this time, even on a loaded machine.
_HEARING_S = 3.0
# Each `finally` or `__exit__` on the way out may block again.
_INTERRUPTS = 4
_TIMER = re.compile(r"--((?:stall|busy)-timeout)")


class Responder:
    """Answers the hangs of one task."""

    def __init__(self, sidecar: Sidecar, task: Task) -> None:
        self._sidecar, self._task = sidecar, task
        self._reporter = Reporter(sidecar.settings, sidecar.console, sidecar.cwd)
        self._reported = False

    def hang(self, snapshot: Snapshot) -> bool:
        """Act on a hang. Return False if it is none after all."""
        if filters.awaits_a_person(snapshot):
            return False
        snapshot = filters.with_cell_names(snapshot, self._sidecar.cell_names)
        if self._task.response == "interrupt":
            snapshot = filters.without(snapshot, self._sidecar.stranded)
        report = self._diagnose(snapshot)
        if not (task := self._sidecar.outlasts(self._task, 0)):
            return False
        # Its mark moves on whenever a shared fixture is ready.
        self._task = task
        self._reported = True
        self._reporter.save(snapshot, report)
        self._reporter.notify(report)
        match self._task.response:
            case "report":
                self._reporter.show(report, [f"Process {self._sidecar.process.pid} is still running."])
            case "relay":
                self._relay(self._notice(report, "The cell is still running; interrupt the kernel to stop it."))
            case "kill":
                self._end_all(snapshot, "")
            case "exit":
                self._exit(report)
            case "interrupt":
                self._sidecar.stranded |= filters.stranded(snapshot, self._task.since)
                if not self._interrupt(self._notice(report)):
                    self._end_all(snapshot, f"{self._task.label} cannot be interrupted, so the run ends here.")
        self._reporter.wait()
        return True

    def recovered(self, snapshot: Snapshot) -> None:
        if not self._reported:
            return
        self._reporter.folder.set_aside()
        snapshot = amend(filters.with_cell_names(snapshot, self._sidecar.cell_names), recovered=True)
        self._reporter.save(snapshot, self._diagnose(snapshot))
        text = f"{self._task.label or 'the job'} is making progress again"
        if self._task.response == "relay":
            self._relay(Notice(self._task.serial, text, f"hangdoctor: {visible(text)}\n"))
        else:
            self._sidecar.console.say(text)

    def _diagnose(self, snapshot: Snapshot) -> Report:
        """Return the report, with the timers named as they are set here and not as `hangdoctor run` takes them."""
        report = self._reporter.diagnose(snapshot)
        timer = r"--hangdoctor-\1" if self._task.response in ("interrupt", "exit") else r"\1 in [tool.hangdoctor]"
        return msgspec.structs.replace(report, next_steps=tuple(_TIMER.sub(timer, step) for step in report.next_steps))

    def _notice(self, report: Report, *notes: str) -> Notice:
        page = self._reporter.folder.path / "report.html"
        shown = page.relative_to(self._sidecar.cwd) if page.is_relative_to(self._sidecar.cwd) else page
        footer = [*notes, f"Report: {shown}"] if page.exists() else notes
        text = terminal.render(report, show_all=self._sidecar.settings.all, footer=footer)
        cause = next((finding.rule for finding in outline.causes(report)), "hang")
        location = outline.culprit(report)
        return Notice(self._task.serial, f"{cause} at {place(location)}" if location else cause, text)

    def _relay(self, notice: Notice) -> None:
        self._sidecar.mailbox.leave(notice)
        os.write(self._sidecar.doorbell, b"\n")

    def _signal(self, notice: Notice) -> None:
        self._sidecar.mailbox.leave(notice)
        if _INTERRUPT:
            with contextlib.suppress(psutil.Error):
                self._sidecar.process.send_signal(_INTERRUPT)

    def _interrupt(self, notice: Notice) -> bool:
        """Return whether the task could be brought to an end."""
        sidecar = self._sidecar
        for attempt in range(_INTERRUPTS):
            self._signal(notice)
            task = sidecar.outlasts(self._task, _HEARING_S)
            if task and task.heard:
                task = sidecar.outlasts(task, sidecar.settings.grace - _HEARING_S)
            if not task:
                return True
            if attempt and not task.heard:
                return False
            # They are spared at first, because a pool cannot shut down once a worker has died holding its lock.
            # Now their end may be what frees a join, or a native call such as a collective.
            variable = (protocol.VARIABLE, sidecar.channel.environment({})[protocol.VARIABLE])
            known = descendants.probed(sidecar.channel.folder)
            tops = descendants.started_since(task.since, sidecar.process.pid, known, variable)
            tear_down(tops.copy, 0)
        return False

    def _exit(self, report: Report) -> None:
        sidecar = self._sidecar
        self._reporter.show(report, ["pytest cannot go on, so the run ends here."])
        sidecar.console.drain()
        self._reporter.wait()
        # Listed first: once the process has gone, nothing leads to them.
        family = members(sidecar.roots)
        self._signal(self._notice(report))
        sidecar.outlasts(self._task, _HEARING_S)
        tear_down(lambda: [process.pid for process in family if process.is_running()], 0)

    def _end_all(self, snapshot: Snapshot, reason: str) -> None:
        snapshot = amend(snapshot, ended_by="hangdoctor")
        report = self._diagnose(snapshot)
        self._reporter.save(snapshot, report)
        # All is said first: in a container, the sidecar goes when the process does.
        ending = f"Ending {counted(len(members(self._sidecar.roots)), 'process', 'processes')}."
        self._reporter.show(report, [note for note in (reason, ending) if note])
        self._sidecar.console.drain()
        self._reporter.wait()
        for survivor in tear_down(self._sidecar.roots, self._sidecar.settings.grace).survivors:
            self._sidecar.console.warn(f"pid {survivor.pid} could not be ended: {survivor.reason}")
