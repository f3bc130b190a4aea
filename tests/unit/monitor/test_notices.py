"""When the early notice comes, and what the watchdog says of its alarm."""

import math

import pytest

from hangdoctor.collect.probe_reader.channel import Phase
from hangdoctor.monitor.events import Hang
from hangdoctor.monitor.timeouts import Limits
from tests.support.scripted import PID, ScriptedJob


def stalled(state, seconds=2000, limits=None, **facts):
    job = ScriptedJob(limits)
    job.train(10)
    vars(job).update(facts)
    job.spend(seconds, state)
    return job


@pytest.mark.parametrize(
    ("state", "limits", "facts", "notice_at", "hang_at"),
    [
        ("idle", None, {}, 40, 130),
        ("idle", Limits(stall_s=20, notice_s=5), {}, 15, 30),
        ("busy", None, {}, 130, 1210),
        ("busy", Limits(notice_s=300), {}, 310, 1210),
        ("busy", None, {"awaits_peer": True}, None, 1210),
        ("busy", None, {"collective_at": 10}, 130, 607),
        ("idle", None, {"waits_outside": True}, 130, 1210),
        ("idle", None, {"open_phases": [Phase(PID, "upload", 60)]}, 70, 130),
    ],
    ids=["idle", "given", "busy", "given longer", "timed socket", "group's timeout", "other machines", "expected"],
)
def test_it_comes_once_and_says_truly_when_the_report_will(state, limits, facts, notice_at, hang_at):
    job = stalled(state, limits=limits, **facts)

    ((at, due_at),) = job.notices
    # A scripted job that is busy uses the CPU until its first sample.
    assert at == notice_at if notice_at else 40 <= at <= 45
    assert (due_at, job.events) == (hang_at, [(Hang, hang_at)])


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_it_changes_no_verdict(state):
    without = stalled(state, limits=Limits(notice_s=math.inf))

    assert (without.notices, without.events) == ([], stalled(state).events)


@pytest.mark.parametrize(
    ("state", "limits"), [("held", None), ("deadlocked", None), ("progressing", None), ("idle", Limits(stall_s=20))]
)
def test_none_comes_without_a_stall_or_after_the_report(state, limits):
    assert stalled(state, limits=limits).notices == []


def test_a_job_that_computes_from_its_start_gets_none_but_one_that_waits_does():
    computing, waiting = ScriptedJob(), ScriptedJob()
    computing.spend(1000, "busy")
    waiting.spend(100, "idle")

    assert (computing.notices, waiting.notices) == ([], [(30, 120)])


def test_it_still_comes_with_the_timeouts_off():
    assert stalled("idle", limits=Limits(stall_s=math.inf)).notices == [(40, None)]


@pytest.mark.parametrize(
    ("state", "pause_s", "limits"), [("idle", 45, None), ("idle", 8, Limits(notice_s=5)), ("busy", 200, None)]
)
def test_it_does_not_repeat_at_each_epochs_pause_but_comes_when_that_lasts_far_longer(state, pause_s, limits):
    job = ScriptedJob(limits)
    for epoch in range(5):
        job.train(20)
        job.spend(pause_s * (1 + epoch / 10), state)
    assert len(job.notices) == 1

    job.train(20)
    job.spend(3 * pause_s, state)
    assert (len(job.notices), job.events) == (2, [])


def test_a_given_time_is_exact_at_another_place():
    job = stalled("idle", 20, Limits(notice_s=5))
    job.train(10)
    job.place = "train.py:50"
    job.spend(20, "idle")

    assert [at for at, _ in job.notices] == [15, 45]


def test_a_stall_that_is_idle_and_busy_by_turns_gets_one():
    job = stalled("idle", 50)
    for _ in range(3):
        job.spend(100, "busy")
        job.spend(100, "idle")

    assert len(job.notices) == 1


def test_the_outlook_counts_down_to_the_alarm():
    job = stalled("progressing", 0)
    assert job.watchdog.outlook() == ("progressing", 0, 120, None, "")
    job.spend(50, "idle")
    assert job.watchdog.outlook() == ("idle", 50, 70, None, "")
    job.spend(100, "idle")
    assert (job.watchdog.outlook().alarm_in_s, job.watchdog.outlook().hang.watch.verdict) == (None, "hang")
    job.train(1)
    job.watchdog.hold()
    assert job.watchdog.outlook() == ("held", 0, None, None, "")


def test_the_outlook_forgets_a_phase_that_is_over():
    job = stalled("idle", 10, open_phases=[Phase(PID, "checkpoint", 1800)])
    assert job.watchdog.outlook().alarm_in_s == 1790
    job.open_phases = []
    job.train(1)

    assert job.watchdog.outlook().alarm_in_s == 120
