"""The monitor's loop around a real watchdog, on a fake clock and a scripted sampler."""

import math

import pytest
from msgspec.structs import replace

from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.monitor.events import AdviceDue, Hang, Recovered, Sampled, Stalled
from hangdoctor.monitor.loop import Monitor
from hangdoctor.monitor.sampler import JudgedSample
from hangdoctor.monitor.schedule import Deadline
from hangdoctor.monitor.timeouts import Limits
from hangdoctor.monitor.watchdog import Watchdog


class ScriptedJob:
    """Stands in for the clock, the sampler and the measurements."""

    def __init__(self, state):
        self.now, self.state = 0.0, state
        self.sampled_at, self.judged_with = [], []
        self.wants_advice = False

    def monitor(self, limits=None, joined_late=False, **options):
        limits = limits or Limits(stall_s=10)
        watchdog = Watchdog(list, None, lambda: self, limits, lambda: self.now, joined_late=joined_late)
        return Monitor(watchdog, measurements=self, **options)

    def run(self, monitor, seconds):
        end = self.now + seconds

        def wait(rest_s):
            self.now += rest_s
            return self.now <= end

        return list(monitor.events(wait))

    def look_closer(self, snapshot):
        return snapshot

    def examine(self, watch, *, prompts_are_held):
        self.sampled_at.append(self.now)
        self.judged_with.append(watch)
        if isinstance(self.state, Exception):
            raise self.state
        return JudgedSample(Snapshot(FORMAT, "run"), self.state)

    def cpu_seconds(self):
        return 0.0

    def tick(self):
        pass

    def advice_is_due(self):
        return self.wants_advice

    def added_to(self, snapshot):
        return replace(snapshot, gaps=("measured",))


def test_a_stall_becomes_one_hang_with_the_measurements_and_then_a_recovery():
    job = ScriptedJob("idle")
    monitor = job.monitor()

    events = job.run(monitor, 30)
    job.state = "progressing"
    events += job.run(monitor, 30)

    *stalls, hang, recovery = [event for event in events if not isinstance(event, Sampled)]
    assert {type(event) for event in stalls} == {Stalled}
    assert (type(hang), hang.snapshot.gaps, recovery) == (Hang, ("measured",), Recovered())


@pytest.mark.parametrize(("state", "expected"), [("progressing", True), ("idle", False)])
def test_advice_is_not_due_during_a_stall(state, expected):
    job = ScriptedJob(state)
    monitor = job.monitor()
    job.run(monitor, 5)
    job.wants_advice = True

    assert (AdviceDue() in job.run(monitor, 2)) is expected


def test_a_deadline_has_a_sample_at_once_then_ever_more_rarely_and_at_its_end():
    job = ScriptedJob("idle")
    monitor = job.monitor(Limits(math.inf, math.inf), deadline=Deadline(300, lambda: job.now))

    events = job.run(monitor, 300)

    rests = [later - earlier for earlier, later in zip(job.sampled_at, job.sampled_at[1:], strict=False)]
    assert job.sampled_at[:3] == [0, 0.75, 1.5]
    assert (max(rests), job.sampled_at[-1]) == pytest.approx((10, 300))
    assert [event.snapshot.watch.state for event in events if isinstance(event, Sampled)] == ["idle"] * (len(rests) + 1)
    assert not any(isinstance(event, Hang) for event in events)


def test_a_watchdog_that_joined_late_does_not_claim_to_know_when_the_stall_began():
    job = ScriptedJob("idle")

    job.run(job.monitor(joined_late=True), 5)

    assert {watch.stalled_s for watch in job.judged_with} == {None}


def test_a_failure_goes_to_on_error_and_the_loop_goes_on():
    job, failures = ScriptedJob(KeyError()), []
    monitor = job.monitor(on_error=lambda error, _: failures.append(type(error)))

    job.run(monitor, 3)
    job.state = "deadlocked"

    assert set(failures) == {KeyError}
    assert Hang in map(type, job.run(monitor, 3))


def test_without_on_error_a_failure_is_raised():
    job = ScriptedJob(KeyError())

    with pytest.raises(KeyError):
        job.run(job.monitor(), 3)


def test_a_stopped_monitor_takes_no_sample():
    job = ScriptedJob("deadlocked")
    monitor = job.monitor()
    monitor.stop()

    assert (job.run(monitor, 30), job.sampled_at) == ([], [])
