"""The totals, the rate and its trend that `hangdoctor status` shows."""

import pytest

from hangdoctor.collect.probe_reader.counter_file import CounterFile
from hangdoctor.model.snapshot import Counters
from hangdoctor.monitor.pace import Pace
from tests.support.steps import PID, Trainer


def followed():
    pace = Pace()
    return pace, Trainer(lambda counters, now: pace.note({PID: counters}, now))


def stepped(steps):
    return CounterFile(threads={1: Counters(steps=steps)}, trains=True)


@pytest.mark.parametrize("step_s", [0.01, 0.3, 7, 20])
def test_an_even_pace_is_steady_at_every_moment(step_s):
    pace, job = followed()
    job.pause(100)
    job.train(max(30, 20 * step_s), step_s, batches=4, waiting=0.25)
    for _ in range(10):
        job.train(step_s, step_s, batches=4, waiting=0.25)
        job.pause(0.01)
        rate = pace.rate()
        assert (rate.unit, rate.trend, rate.per_second) == ("step", "steady", pytest.approx(1 / step_s, rel=0.15))
    assert pace.data_wait() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(("step_s", "trend"), [(0.2, "falling"), (0.05, "rising")])
def test_a_change_shows_in_the_trend_and_the_history(step_s, trend):
    pace, job = followed()
    job.train(60, 0.1)
    job.train(12, step_s)

    rate = pace.rate()
    assert (rate.trend, rate.history[0], rate.history[-1]) == (
        trend,
        pytest.approx(10, 0.1),
        pytest.approx(1 / step_s, 0.1),
    )


def test_a_stall_brings_the_rate_to_zero_and_the_history_is_bounded():
    pace, job = followed()
    job.train(3600, 0.1)
    job.pause(20)

    rate = pace.rate()
    assert (rate.per_second, rate.history[-1]) == (0, 0)
    assert 500 < len(rate.history) * rate.interval_s <= 600


def test_a_job_that_has_counted_nothing_has_no_rate():
    pace, job = followed()
    job.pause(10)

    assert pace.rate() is None


def test_ranks_count_once_and_runs_that_follow_each_other_add_up():
    pace = Pace()
    for now, steps in enumerate([{1: 5}, {1: 10, 2: 9}, {1: 19, 2: 20}, {}, {3: 7}]):
        pace.note({pid: stepped(count) for pid, count in steps.items()}, now)

    assert pace.totals.steps == 27
