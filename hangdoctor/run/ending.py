"""How `hangdoctor run` ends a job."""

from __future__ import annotations

from typing import Literal

from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.teardown import Teardown, tear_down
from hangdoctor.run.attempt import Attempt
from hangdoctor.run.state import Run

# How long the main thread gets to collect the status of a command that is dead.
_REAP_S = 1.0

EndedBy = Literal["", "hangdoctor", "max-time", "signal"]


class EndJob:
    """Ends the job and saves the outcome before it prints anything, because stderr may be full or broken."""

    def __init__(self, run: Run, console: Console) -> None:
        self._run, self._console = run, console

    def end(self, attempt: Attempt, snapshot: Snapshot, by: EndedBy, *, shown: bool = False) -> Teardown:
        """End every process of the job. If its report has been `shown` already, only the outcome is printed."""
        run = self._run
        attempt.monitor.stop()
        outcome = tear_down(run.fresh_roots, run.settings.grace, run.watch_for_interruption(), run.job.kill)
        run.job.ended.wait(0 if outcome.survivors else _REAP_S)
        snapshot = amend(snapshot, ended_by=by, exit_status=run.exit_status)
        report = self.conclude(attempt, snapshot, outcome, shown=shown)
        if run.settings.ci:
            rule = f" [{report.findings[0].rule}]" if report.findings else ""
            run.verdict_line = f"verdict: {report.verdict}{rule}: {report.headline}"
        return outcome

    def conclude(self, attempt: Attempt, snapshot: Snapshot, outcome: Teardown, *, shown: bool = False) -> Report:
        """Save and print the report on an attempt whose processes have been ended."""
        ended, survivors = outcome
        report = attempt.handler.save(amend(snapshot, survivors=survivors))
        attempt.reporter.wait()
        told = f"ended {ended} process{'' if ended == 1 else 'es'}"
        if not shown:
            attempt.reporter.show(report, [f"hangdoctor {told}."] if ended else [])
            return report
        if ended:
            self._console.say(told)
        for survivor in survivors:
            self._console.say(f"process {survivor.pid} ({survivor.command}) survived SIGKILL: {survivor.reason}")
        return report
