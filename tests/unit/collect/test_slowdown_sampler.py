"""When slow steps are sampled and kept as evidence."""

import pytest

from hangdoctor.collect.sampling import Budget
from hangdoctor.collect.slowdown import sampler
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot
from tests.support.steps import PID, Trainer


class Watched(Trainer):
    """Also stands in for the channel, for py-spy and for the scheduler."""

    def __init__(self, monkeypatch):
        super().__init__(self._tick)
        self.load, self.queued_s, self.read_at, self.samples = 0.0, 0.0, 0.0, 0
        self.sampler = sampler.SlowdownSampler(self, lambda pid: 0, lambda: self.read_at)
        monkeypatch.setattr(sampler.cpu, "queued_seconds", lambda pid: {pid: self.queued_s})
        monkeypatch.setattr(sampler, "fall_out_of_step", lambda: None)
        monkeypatch.setattr(Budget, "threads", lambda *_: setattr(self, "samples", self.samples + 1))

    def _tick(self, counters, now):
        self.queued_s += self.load * (now - self.read_at)
        self.read_at = now
        self.sampler.tick({PID: counters})

    def pids(self):
        return [PID]

    def all_records(self):
        return []

    def slowdowns(self):
        return self.sampler.fill(Snapshot(FORMAT, "run")).slowdowns


@pytest.fixture
def job(monkeypatch):
    job = Watched(monkeypatch)
    job.train(60, 0.02)
    return job


def test_a_job_that_keeps_its_speed_is_never_sampled(job):
    job.train(600, 0.02)

    assert (job.samples, job.slowdowns()) == (0, ())


def test_a_slowdown_is_kept_after_seconds_and_told_after_half_a_minute_and_its_samples_are_bounded(job):
    job.train(15, 0.14)
    assert (len(job.slowdowns()), job.sampler.may_advise) == (1, False)
    assert job.samples > 10
    job.train(20, 0.14)
    assert job.sampler.may_advise
    job.train(600, 0.14)
    assert job.samples < 70


def test_a_busy_machine_is_no_slowdown_and_gets_no_py_spy_on_top(job):
    job.load = 0.8
    job.train(120, 0.1)

    assert (job.samples, job.slowdowns(), job.sampler.may_advise) == (0, (), False)


def test_a_busy_machine_hides_none_that_is_larger(job):
    job.load = 0.5
    job.train(30, 0.2)

    assert [slowdown.own_factor for slowdown in job.slowdowns()] == [pytest.approx(5, rel=0.3)]


def test_a_pause_is_not_sampled(job):
    job.train(10, 0.14)
    job.pause(1)
    before = job.samples
    job.pause(60)

    assert job.samples == before


def test_slow_steps_that_have_come_and_gone_before_are_a_phase(job):
    job.train(20, 0.2)
    job.train(60, 0.02)
    job.train(25, 0.2)
    assert job.slowdowns() == ()
    job.train(60, 0.2)
    assert job.slowdowns()


def test_it_outlasts_its_process(job):
    job.train(20, 0.14)
    job.sampler.tick({})

    assert job.slowdowns()
