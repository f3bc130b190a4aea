"""The watchdog's timers, on a fake clock and a scripted job."""

import pytest

from hangdoctor.collect.probe_reader.channel import Phase
from hangdoctor.monitor.events import Hang, Recovered
from hangdoctor.monitor.schedule import TICK_S
from hangdoctor.monitor.timeouts import Limits
from tests.support.scripted import PID, ScriptedJob


def test_a_job_whose_counters_move_is_never_sampled():
    job = ScriptedJob()
    job.train(600)
    assert (job.samples, job.events) == (0, [])


def test_a_job_that_has_run_well_for_a_while_is_checked_less_often_until_it_waits():
    job = ScriptedJob()
    job.train(60)
    assert job.watchdog.rest_s == 2 * TICK_S
    job.spend(3, "idle")
    assert job.watchdog.rest_s == TICK_S


def test_a_proof_is_reported_within_two_seconds():
    job = ScriptedJob()
    job.train(10)
    job.spend(2, "deadlocked")
    assert [kind for kind, _ in job.events] == [Hang]


def test_a_proof_comes_as_soon_after_a_long_busy_phase():
    job = ScriptedJob()
    job.spend(700, "busy")
    job.spend(2, "deadlocked")
    assert [kind for kind, _ in job.events] == [Hang]


def test_a_given_stall_timeout_is_exact_and_the_hang_is_reported_once():
    job = ScriptedJob(Limits(stall_s=40))
    job.train(10)
    job.spend(1000, "idle")
    assert job.events == [(Hang, 50)]


def test_a_busy_job_gets_ten_times_as_long():
    job = ScriptedJob(Limits(stall_s=40))
    job.train(10)
    job.spend(1000, "busy")
    assert job.events == [(Hang, 410)]


def test_work_restarts_the_idle_clock_and_progress_restarts_both():
    job = ScriptedJob(Limits(stall_s=40))
    for _ in range(3):
        for _ in range(5):
            job.spend(25, "idle")
            job.spend(25, "busy")
        job.spend(25, "progressing")
    assert job.events == []


def test_the_default_stretches_after_a_long_gap_was_survived():
    job = ScriptedJob()
    job.train(10)
    job.spend(110, "idle")
    job.train(10)
    job.spend(200, "idle")
    assert job.events == []
    job.spend(200, "idle")
    assert [kind for kind, _ in job.events] == [Hang]


def test_a_job_that_goes_on_is_said_to_have_recovered_and_can_hang_again():
    job = ScriptedJob(Limits(stall_s=10))
    job.spend(20, "idle")
    job.train(5)
    job.spend(20, "idle")
    assert [kind for kind, _ in job.events] == [Hang, Recovered, Hang]


def test_a_held_job_is_never_a_hang():
    job = ScriptedJob(Limits(stall_s=10))
    job.spend(1000, "held")
    assert (job.events, job.watchdog.stall_snapshot) == ([], None)


def test_the_clocks_stop_after_a_forwarded_sigterm():
    job = ScriptedJob(Limits(stall_s=10))
    job.watchdog.hold()
    job.spend(1000, "deadlocked")
    assert job.events == []


def test_time_spent_suspended_does_not_count():
    job = ScriptedJob(Limits(stall_s=10))
    job.train(5)
    job.spend(3, "idle")
    job.now += 3600
    job.spend(3, "idle")
    assert job.events == []


def test_an_expected_phase_lengthens_the_timeouts():
    job = ScriptedJob(Limits(stall_s=10))
    job.open_phases = [Phase(PID, "checkpoint", 300)]
    job.spend(400, "idle")
    assert job.events == [(Hang, 300)]


def test_a_stall_has_a_snapshot_from_its_first_seconds_until_progress():
    job = ScriptedJob()
    job.train(10)
    job.spend(3, "idle")
    assert job.watchdog.stall_snapshot.watch.verdict == "hang"
    job.train(1)
    assert job.watchdog.stall_snapshot is None


def test_while_one_training_thread_moves_only_a_proof_is_reported_of_another():
    job = ScriptedJob(Limits(stall_s=10))
    job.train(5, threads=(PID, PID + 1))
    job.train(100, state="idle")
    assert job.events == []
    job.train(300, state="deadlocked")
    assert [kind for kind, _ in job.events] == [Hang]


def test_a_job_without_counters_that_often_goes_quiet_is_sampled_sparingly():
    job = ScriptedJob()
    for _ in range(1200):
        job.spend(1.5, "progressing")
        job.spend(1.5, "idle")
    assert job.events == []
    assert job.samples < 3600 / 10


@pytest.mark.parametrize(
    ("limits", "phases", "hung_at"),
    [
        (Limits(), [], 100 + 597),
        (Limits(stall_s=200), [], 100 + 597),
        (Limits(busy_s=900), [], 900),
        (Limits(), [Phase(PID, "evaluation", 1000)], 1000),
    ],
)
def test_busy_job_is_reported_just_before_its_groups_timeout_unless_the_user_asked_for_longer(limits, phases, hung_at):
    job = ScriptedJob(limits)
    job.open_phases = phases
    job.spend(100, "busy")
    job.collective_at = job.now
    job.spend(1000, "busy")
    assert job.events == [(Hang, hung_at)]


def test_collective_that_ends_takes_its_timeout_with_it():
    job = ScriptedJob()
    job.collective_at = 0
    job.spend(560, "busy")
    job.collective_at = None
    job.spend(600, "busy")
    assert job.events == []
