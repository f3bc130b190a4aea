"""Which histories of step times are a slowdown."""

import random

import pytest

from hangdoctor.collect.slowdown.stepper import Stepper
from tests.support.steps import Trainer


class Followed(Trainer):
    def __init__(self, tick_s=0.5):
        self.stepper, self.ever_slow = Stepper(), False
        super().__init__(self._note, tick_s)

    def _note(self, counters, now):
        self.stepper.note(counters, now, memory=1000 + self.steps)
        self.ever_slow |= self.stepper.change is not None


@pytest.mark.parametrize("step_s", [0.003, 0.07, 0.9, 12])
@pytest.mark.parametrize("tick_s", [0.5, 1])
def test_a_sudden_change_is_measured_and_dated(step_s, tick_s):
    job, noise = Followed(tick_s), random.Random(1)
    job.train(max(20, 60 * step_s), lambda _: step_s * noise.uniform(0.9, 1.1))
    onset = job.steps
    job.train(max(30, 150 * step_s), lambda _: 7 * step_s * noise.uniform(0.9, 1.1))

    change = job.stepper.change
    assert change.now.step_s / change.before.step_s == pytest.approx(7, rel=0.3)
    assert change.before.count == pytest.approx(onset, abs=max(3, 3 * tick_s / step_s))
    assert (change.gradual, change.before.memory) == (False, 1000 + change.before.count)


@pytest.mark.parametrize("seconds", [40, 400, 4000])
def test_a_gradual_change_is_measured_from_the_start(seconds):
    job = Followed()
    job.train(seconds, lambda steps: 0.01 + steps * 3e-4)

    change = job.stepper.change
    assert change.gradual
    assert change.before.step_s < 0.035
    assert change.now.step_s == pytest.approx(0.01 + job.steps * 3e-4, rel=0.25)


def test_a_sudden_change_keeps_its_date_hours_later():
    job = Followed(tick_s=1)
    job.train(3600, 0.2)
    job.train(2 * 3600, 1.0)

    change = job.stepper.change
    assert (change.gradual, change.before.count) == (False, pytest.approx(18_000, abs=30))


def test_work_at_every_tenth_step_counts_in_full():
    job = Followed()
    job.train(10, 0.02)
    job.train(20, lambda steps: 0.02 if steps % 10 else 0.5)

    assert job.stepper.change.now.step_s == pytest.approx(0.068, rel=0.1)


def test_validation_hides_no_slowdown():
    job = Followed()
    for step_s in (0.02, 0.02, 0.14, 0.14):
        job.train(15, step_s)
        job.validate(20, 0.01)

    assert job.stepper.change.now.step_s == pytest.approx(0.14, rel=0.3)


def test_an_evaluation_after_each_step_is_one():
    job = Followed()
    job.train(20, 0.1)
    for _ in range(30):
        job.train(0.1, 0.1)
        job.validate(0.9, 0.1)

    assert job.stepper.change.timed_singly


def long_validation(job):
    for _ in range(5):
        job.train(10, 0.02)
        job.validate(60, 0.5)


def frequent_validation_that_begins_late(job):
    job.train(20, 0.01)
    for _ in range(60):
        job.train(0.1, 0.01)
        job.validate(0.8, 0.1)


def checkpoints(job):
    for epoch in range(10):
        job.train(6, 0.02)
        job.pause(10 * epoch)


def slow_warm_up(job):
    job.train(60, 20)
    job.train(60, 0.05)


def batches_that_lay_ready(job):
    job.train(4, 0.25)
    job.train(100, 1.5)


def skipping_batches_to_resume(job):
    job.train(20, 0.002, steps=0)
    job.train(60, 0.1)


def more_accumulation(job):
    for batches in (1, 4, 16):
        job.train(30, 0.03 * batches, batches=batches)


def a_second_stage(job):
    job.train(30, 0.01)
    job.train(60, 0.2, loader=2)


def twice_as_slow(job):
    job.train(30, 0.05)
    job.train(60, 0.1)


def one_quick_stretch(job):
    for seconds, step_s in ((60, 0.2), (10, 0.02), (60, 0.2)):
        job.train(seconds, step_s)


def no_optimizer_and_quick_validation(job):
    for _ in range(3):
        job.validate(10, 0.01)
        job.train(20, 0.2, steps=0)


@pytest.mark.parametrize(
    "script",
    [
        long_validation,
        frequent_validation_that_begins_late,
        checkpoints,
        slow_warm_up,
        batches_that_lay_ready,
        skipping_batches_to_resume,
        more_accumulation,
        a_second_stage,
        twice_as_slow,
        one_quick_stretch,
        no_optimizer_and_quick_validation,
    ],
)
def test_these_are_never_one(script):
    job = Followed()
    script(job)

    assert not job.ever_slow


@pytest.mark.parametrize("phases", [((3, 0.005), (200, 0.1)), ((30, 0.02), (30, 0.2), (10, 0.02))])
def test_neither_a_quick_warm_up_nor_a_slowdown_that_is_over_stays_one(phases):
    job = Followed()
    for seconds, step_s in phases:
        job.train(seconds, step_s)

    assert job.stepper.change is None
