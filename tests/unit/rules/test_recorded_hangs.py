"""Hanging programs of each kind, on their recorded snapshots. Their truths are model-labelled."""

import msgspec
import pytest

from hangdoctor.render.terminal import render
from hangdoctor.report.diagnosis import diagnose
from tests.support.recordings import RECORDED, recorded, recorded_by_first_release


@pytest.mark.parametrize("recording", [recorded, recorded_by_first_release])
@pytest.mark.parametrize("program", RECORDED, ids=lambda program: program.name)
def test_a_hang_gets_its_cause_its_line_and_a_fix_on_one_screen(program, recording):
    truth = msgspec.toml.decode((program / "case.toml").read_bytes())

    report = diagnose(recording(program))

    printed = render(report, width=100)
    assert report.findings and report.findings[0].rule in truth["rules"], printed
    shown = [(program / place.file).read_text().splitlines()[place.line - 1] for place in own_lines(report, program)]
    assert any(culprit in line for culprit in truth["culprit"] for line in shown), printed
    assert report.findings[0].fixes
    assert not any("has a bug" in gap for gap in report.gaps)
    assert len(printed.splitlines()) <= 30, printed


def own_lines(report, program):
    return [place for place in report.findings[0].locations[:3] if (program / place.file).is_file()]
