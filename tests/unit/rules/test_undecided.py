"""Reports on recorded hangs, had they been cut short before the verdict."""

import pytest

from hangdoctor.model.snapshot import amend
from hangdoctor.report.diagnosis import diagnose
from hangdoctor.report.whereabouts import describe_stall, positions
from tests.support.recordings import PROGRAMS, RECORDED, recorded


def causes(snapshot, **watch):
    return [finding for finding in diagnose(amend(snapshot, **watch)).findings if not finding.advice]


@pytest.mark.parametrize("program", RECORDED[::4], ids=lambda program: program.name)
def test_the_notice_names_the_cause_that_the_report_will_and_proves_nothing(program):
    snapshot = recorded(program)

    stall = describe_stall(amend(snapshot, verdict="unknown"))

    assert (stall.finding.rule, stall.finding.confidence != "proven") == (causes(snapshot)[0].rule, True)
    assert stall.end.location
    assert positions(snapshot)


@pytest.mark.parametrize("state", ["idle", "busy"])
@pytest.mark.parametrize(
    ("verdict", "ended_by"), [("unknown", "outside"), ("unknown", "signal"), ("timeout", "max-time")]
)
def test_a_recorded_exception_leads_however_the_job_ended(state, verdict, ended_by):
    snapshot = recorded(PROGRAMS / "priority-tie-kills-scheduler")

    (cause,) = causes(snapshot, verdict=verdict, state=state, ended_by=ended_by)

    assert (cause.summary, cause.confidence) == (causes(snapshot)[0].summary, "likely")


def test_any_other_cause_is_conditional_and_is_not_offered_to_a_job_that_was_interrupted():
    snapshot = amend(recorded(PROGRAMS / "backward-hook-relocks"), verdict="unknown", state="idle")

    assert causes(snapshot, ended_by="outside")[0].summary.startswith("if it was stuck, it was because")
    assert causes(snapshot, ended_by="signal") == causes(snapshot, state="held") == []
