"""A report on GitHub Actions: an annotation on the culprit's line, and a step summary."""

from __future__ import annotations

import os

from hangdoctor.model.report import Report
from hangdoctor.monitor.console import Console

# The runner drops a step's whole summary above this size.
_SUMMARY_LIMIT = 1 << 20


def report_to_github(report: Report, console: Console) -> None:
    """Print the annotation and add to the summary. The runner reads commands on stderr as on stdout."""
    try:
        from hangdoctor.render import github

        annotation = github.annotation(report, os.environ.get("GITHUB_WORKSPACE", report.cwd))
        # A command must start its line, and the job may have left one unfinished.
        console.write(lambda file: file.write(f"\n{annotation}"))
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            summary = f"\n{github.step_summary(report)}".encode()
            with open(path, "ab") as file:
                if file.tell() + len(summary) <= _SUMMARY_LIMIT:
                    file.write(summary)
    except Exception as error:
        console.warn_of(error, "the GitHub annotation or step summary is missing")
