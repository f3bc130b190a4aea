"""From a snapshot to the user: diagnose, save, print, notify. A failure in any step costs a warning and that step.

`hangdoctor run` uses it, and so can any other process that runs a watchdog.
"""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import msgspec
from msgspec.structs import replace

from hangdoctor.background import BackgroundCall
from hangdoctor.model.base import FORMAT
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.monitor.console import Console, describe, line
from hangdoctor.monitor.github import tell_github
from hangdoctor.settings import Settings
from hangdoctor.store import SNAPSHOT, RunFolder

_DIAGNOSIS_S = 30.0
_SAVE_S = 10.0
NOTIFY_S = 15.0
_HEADLINES = {
    "hang": "the job is stuck",
    "failed": "the job failed",
    "timeout": "the job ran out of time",
    "unknown": "the job was not seen to finish",
    "ok": "the job is not stuck",
}


class Reporter:
    """Reports on one run, whose folder holds the latest verdict. Make a new one for each test or cell."""

    def __init__(self, settings: Settings, console: Console, cwd: str = ".") -> None:
        self._settings, self._console, self._cwd = settings, console, cwd
        self.folder = RunFolder(settings.report_dir, cwd)
        self._saved: Path | None = None
        self._notices: list[BackgroundCall[None]] = []

    def diagnose(self, snapshot: Snapshot) -> Report:
        """Return the report without ignored advice, or the bare verdict if the rules fail."""

        def work() -> Report:
            from hangdoctor.report.diagnosis import diagnose

            return diagnose(snapshot)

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

    def show(self, report: Report, notes: Sequence[str] = ()) -> None:
        """Print the report, then the notes, then where it was saved."""
        footer = [*notes, f"Report: {self._shown(self._saved)}"] if self._saved else list(notes)

        def write(file: TextIO) -> None:
            # A progress bar leaves its line unfinished.
            file.write("\n")
            try:
                from hangdoctor.render.terminal import print_report

                print_report(report, file, show_all=self._settings.all, footer=footer)
            except Exception as error:
                plain = [report.headline, *(f"{finding.rule}: {finding.summary}" for finding in report.findings)]
                plain += [*footer, f"warning: the full report cannot be printed ({describe(error)})"]
                file.writelines(map(line, plain))

        if self._settings.ci and os.environ.get("GITHUB_ACTIONS") == "true":
            tell_github(report, self._console)
        self._console.write(write)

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

        self._notices = [*self._notices[-3:], BackgroundCall(work)]

    def wait(self) -> None:
        """Wait for the --notify command, which has a deadline."""
        while self._notices:
            with contextlib.suppress(TimeoutError):
                self._notices.pop().result(NOTIFY_S + 2)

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
