"""From a snapshot to the user: diagnose, save, print, notify. A step that fails is skipped, with a warning."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

import msgspec
from msgspec.structs import replace

from hangdoctor.background import BackgroundCall
from hangdoctor.model.base import FORMAT
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.monitor.console import Console, describe, line
from hangdoctor.monitor.events import NoticeDue
from hangdoctor.monitor.github import report_to_github
from hangdoctor.settings import Settings
from hangdoctor.store import SNAPSHOT, RunFolder

_DIAGNOSIS_S = 30.0
_NOTICE_S = 5.0
_SAVE_S = 10.0
NOTIFY_S = 15.0
# The time to end a notify command that has passed its deadline.
_NOTIFY_END_S = 2.0
_NOTIFICATIONS_AWAITED = 4
_HEADLINES = {
    "hang": "the job is stuck",
    "failed": "the job failed",
    "timeout": "the job ran out of time",
    "unknown": "the job was not seen to finish",
    "ok": "the job is not stuck",
}


class Reporter:
    """Reports on one run, whose folder holds the latest verdict. Make a new one for each test or cell.

    `spell` turns a setting's name into what the user types, where that is not a flag of `hangdoctor run`.
    """

    def __init__(
        self, settings: Settings, console: Console, cwd: str = ".", spell: Callable[[str], str] | None = None
    ) -> None:
        self._settings, self._console, self._cwd, self._spell = settings, console, cwd, spell
        self._advised: set[str] = set()
        self.folder = RunFolder(settings.report_dir, cwd)
        self._saved: Path | None = None
        self._notifications: list[BackgroundCall[None]] = []

    def diagnose(self, snapshot: Snapshot) -> Report:
        """Return the report without ignored advice, or the bare verdict if the rules fail."""

        def work() -> Report:
            from hangdoctor.report.diagnosis import diagnose
            from hangdoctor.report.headline import timeout_advice

            report = diagnose(snapshot)
            # A diagnosis depends on the snapshot alone, so it has the flags of `hangdoctor run`.
            respelled = {timeout_advice(snapshot.watch): timeout_advice(snapshot.watch, self._spell)}
            return replace(report, next_steps=tuple(respelled.get(step, step) for step in report.next_steps))

        try:
            report = BackgroundCall(work).result(_DIAGNOSIS_S)
        except Exception as error:
            self._console.warn_of(error, "the diagnosis failed, so the report names no cause")
            return _bare_report(snapshot)
        kept = [
            finding for finding in report.findings if not (finding.advice and finding.rule in self._settings.ignore)
        ]
        return replace(report, findings=tuple(kept))

    def save(self, snapshot: Snapshot, report: Report) -> None:
        """Replace what the run's folder holds."""
        self._saved = None
        files = {}
        try:
            files[SNAPSHOT] = msgspec.json.encode(snapshot)
        except Exception as error:
            self._console.warn_of(error, "the snapshot is not saved")
        pages = {"report.json": "json"}
        # A healthy job's exit does not wait for a page that has nothing on it.
        if self._settings.ci or report.findings or report.verdict not in ("ok", "failed"):
            pages["report.html"] = "html"
        if self._settings.ci:
            pages["junit.xml"] = "junit"
        for name, renderer in pages.items():
            try:
                files[name] = importlib.import_module(f"hangdoctor.render.{renderer}").render(report).encode()
            except Exception as error:
                self._console.warn_of(error, f"{name} is not saved")
        latest = ("junit.xml", "report.html", "report.json") if self._settings.ci else ("report.json",)
        try:
            BackgroundCall(lambda: self.folder.write(files, latest)).result(_SAVE_S)
        except OSError as error:
            place = self._shown(self.folder.path.parent)
            self._console.warn_of(error, f"cannot save the report in {place}; choose another place with --report-dir")
        else:
            self._saved = self.folder.path / ("report.html" if "report.html" in files else "report.json")

    def footer(self, notes: Sequence[str]) -> list[str]:
        """Return the lines below a report: the notes, then where it was saved."""
        return [*notes, f"Report: {self._shown(self._saved)}"] if self._saved else list(notes)

    def show(self, report: Report, notes: Sequence[str] = ()) -> None:
        """Print the report and its footer."""
        footer = self.footer(notes)

        def write(file: TextIO) -> None:
            try:
                from hangdoctor.render.terminal import print_report

                # A progress bar leaves its line unfinished, and may be drawn again between two writes.
                print_report(report, file, show_all=self._settings.all, footer=footer, opening="\n")
            except Exception as error:
                plain = [report.headline, *(f"{finding.rule}: {finding.summary}" for finding in report.findings)]
                plain += [*footer, f"warning: the full report cannot be printed ({describe(error)})"]
                file.writelines(["\n", *map(line, plain)])

        if self._settings.ci and os.environ.get("GITHUB_ACTIONS") == "true":
            report_to_github(report, self._console)
        self._console.write(write)

    def notice(self, event: NoticeDue, pid: int, on_hang: str) -> str:
        """Return the early notice on a stall, ready to print, or nothing if it cannot be worked out."""

        def work() -> list[str]:
            from hangdoctor.render.notice import notice_lines
            from hangdoctor.report.whereabouts import describe_stall

            return notice_lines(describe_stall(event.snapshot), event.report_in_s, on_hang, pid)

        try:
            # A progress bar leaves its line unfinished.
            return "\n" + "".join(map(line, BackgroundCall(work).result(_NOTICE_S)))
        except Exception as error:
            self._console.warn_of(error, "the job makes no progress, and the notice on that failed")
            return ""

    def new_advice(self, snapshot: Snapshot) -> Report | None:
        """Return the advice for a job that is still running, each rule's only once."""
        report = self.diagnose(snapshot)
        news = tuple(finding for finding in report.findings if finding.rule not in self._advised)
        self._advised.update(finding.rule for finding in news)
        return replace(report, headline="advice (the job is still running)", findings=news) if news else None

    def notify(self, report: Report) -> None:
        """Start the user's --notify command, if any. Call it after `save`, and `wait` before exiting."""
        if not (command := self._settings.notify):
            return
        # The job's text reaches the command as data only.
        environment = os.environ | {
            "HANGDOCTOR_HEADLINE": line(report.headline).removeprefix("hangdoctor: ").rstrip("\n"),
            "HANGDOCTOR_REPORT": str(self._saved.absolute().with_name("report.json")) if self._saved else "",
        }

        def work() -> None:
            from hangdoctor.host.shell import run_shell

            try:
                status = run_shell(command, environment, NOTIFY_S)
            except Exception as error:
                self._console.warn_of(error, "the --notify command could not run")
                return
            if status is None:
                self._console.warn(f"the --notify command was ended after {NOTIFY_S:g} s")
            elif status:
                self._console.warn(f"the --notify command failed with status {status}")

        self._notifications.append(BackgroundCall(work))
        del self._notifications[:-_NOTIFICATIONS_AWAITED]

    def wait(self) -> None:
        """Wait for the --notify command, which has a deadline."""
        while self._notifications:
            with contextlib.suppress(TimeoutError):
                self._notifications.pop().result(NOTIFY_S + _NOTIFY_END_S)

    def _shown(self, path: Path) -> str:
        return str(path.relative_to(self._cwd) if path.is_relative_to(self._cwd) else path)


def _bare_report(snapshot: Snapshot) -> Report:
    watch = snapshot.watch
    return Report(
        format=FORMAT,
        verdict=watch.verdict,
        headline=_HEADLINES[watch.verdict],
        origin=snapshot.origin,
        command=snapshot.command,
        cwd=snapshot.cwd,
        taken_at=snapshot.taken_at,
        exit_status=watch.exit_status,
        label=watch.label,
        gaps=(*snapshot.gaps, "hangdoctor failed to analyse the snapshot."),
        survivors=watch.survivors,
    )
