"""Programs of each kind beyond the scenarios. Their truths are model-labelled.

A hanging one is tested on its recorded snapshot (scripts/record_variants.py), and a healthy one live.
"""

import shutil
import sys
from pathlib import Path

import msgspec
import pytest

from hangdoctor.render.terminal import render
from hangdoctor.rules import diagnose
from tests.support.recordings import recorded

PROGRAMS = sorted((Path(__file__).parent / "programs").iterdir())
HEALTHY = [program for program in PROGRAMS if program.name.startswith("healthy")]
HANGING = [program for program in PROGRAMS if program not in HEALTHY]


@pytest.mark.parametrize("program", HANGING, ids=lambda program: program.name)
def test_a_hang_gets_its_cause_its_line_and_a_fix_on_one_screen(program):
    truth = msgspec.toml.decode((program / "case.toml").read_bytes())

    report = diagnose(recorded(program))

    printed = render(report, width=100)
    assert report.findings and report.findings[0].rule in truth["rules"], printed
    shown = [(program / place.file).read_text().splitlines()[place.line - 1] for place in own_lines(report, program)]
    assert any(culprit in line for culprit in truth["culprit"] for line in shown), printed
    assert report.findings[0].fixes
    assert not any("has a bug" in gap for gap in report.gaps)
    assert len(printed.splitlines()) <= 30, printed


def own_lines(report, program):
    return [place for place in report.findings[0].locations[:3] if (program / place.file).is_file()]


@pytest.mark.parametrize("program", HEALTHY, ids=lambda program: program.name)
def test_a_job_that_only_looks_stuck_is_left_alone(jobs, program):
    shutil.copytree(program, jobs.folder, dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("runkit.py"), jobs.folder)
    # The timers are out of reach, so this fails on a wrong proof and never on a slow machine.
    run = jobs.hangdoctor("run", "--on-hang", "kill", "--report-dir", "reports", "--", sys.executable, "train.py")

    assert (run.finish(180), jobs.report()["verdict"]) == (0, "ok"), run.err
    assert {finding["rule"] for finding in jobs.report()["findings"]} <= {"slow-dataset", "worker-respawn"}
