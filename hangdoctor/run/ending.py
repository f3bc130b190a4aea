"""How `hangdoctor run` ends a job."""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.hang_handler import HangHandler
from hangdoctor.monitor.teardown import tear_down
from hangdoctor.run.monitor_thread import MonitorThread
from hangdoctor.run.state import Run

# How long the main thread gets to collect the status of a command that is dead.
_REAP_S = 1.0


class EndJob:
    """Ends the job and saves the outcome before it prints anything, because stderr may be full or broken."""

    def __init__(self, run: Run, monitor: MonitorThread, console: Console) -> None:
        self._run, self._monitor, self._console = run, monitor, console

    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None:
        self.end(handler, snapshot, "hangdoctor")

    def end(self, handler: HangHandler, snapshot: Snapshot, by: Literal["hangdoctor", "max-time", "signal"]) -> None:
        """End every process of the job. After a signal the report has been printed already, so only the outcome is."""
        run = self._run
        self._monitor.stop()
        ended, survivors = tear_down(run.fresh_roots, run.settings.grace, run.watch_for_interruption(), run.job.kill)
        run.job.ended.wait(0 if survivors else _REAP_S)
        report = handler.save(amend(snapshot, ended_by=by, survivors=survivors, exit_status=run.exit_status))
        handler.reporter.wait()
        outcome = f"ended {ended} process{'' if ended == 1 else 'es'}"
        if by == "signal":
            if ended:
                self._console.say(outcome)
            for survivor in survivors:
                self._console.say(f"process {survivor.pid} ({survivor.command}) survived SIGKILL: {survivor.reason}")
        else:
            handler.reporter.show(report, [f"hangdoctor {outcome}."] if ended else [])
        if run.settings.ci:
            rule = f" [{report.findings[0].rule}]" if report.findings else ""
            self._console.say(f"verdict: {report.verdict}{rule}: {report.headline}")
