"""Who counts as late, from made-up readings, and when the supervisor takes stacks, on a fake clock."""

import os
import pickle
from types import SimpleNamespace

import pytest

from hangdoctor.collect.probe_reader.counter_file import CounterFile, parse_counters
from hangdoctor.collect.ranks.comparison import compare
from hangdoctor.collect.ranks.readings import Reading, readings_since
from hangdoctor.collect.ranks.sampler import RankSampler
from hangdoctor.collect.stacks import pyspy
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.probe import protocol
from hangdoctor.probe.runtime.counters import Page
from hangdoctor.probe.server import rank_readings

NCCL = protocol.ON_DEVICE
IDLE, WAITS = {0: (7, 7)}, {0: (8, 7)}


def late(*ranks, sees_all=True):
    readings = {rank: [Reading(0.001, groups), Reading(0.007, groups)] for rank, groups in enumerate(ranks)}
    return sorted(compare(0.0, readings, sees_all).late)


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        pytest.param([WAITS, IDLE], [1], id="one has not arrived"),
        pytest.param([WAITS, IDLE, WAITS, IDLE], [1, 3], id="two have not"),
        pytest.param([WAITS, WAITS], [], id="all are in the collective"),
        pytest.param([WAITS, *[IDLE] * 7], [], id="one is merely quick"),
        pytest.param([{0: (7, 6)}, IDLE], [], id="ended out of order"),
        pytest.param([{0: (8, 6)}, {0: (7, 6)}], [1], id="ended out of order in a late rank"),
        pytest.param([{0: (9, 8)}, WAITS, IDLE], [2], id="a gather's root waits too"),
        pytest.param([WAITS, IDLE | {1: (4, 3)}, IDLE | {1: (3, 3)}], [2], id="one waits in a subgroup"),
        pytest.param([{1: (50, 49)}, {1: (3, 3)}], [], id="two groups with one id"),
        pytest.param([{NCCL: (9, 7)}, {NCCL: (7, 7)}], [1], id="NCCL"),
        pytest.param([{NCCL: (12, 7)}, {NCCL: (9, 7)}], [], id="NCCL, both ahead of their devices"),
    ],
)
def test_late_ranks(ranks, expected):
    assert late(*ranks) == expected


def test_rank_in_a_collective_may_wait_for_another_machine():
    assert late({0: (9, 7)}, WAITS, sees_all=False) == []


def test_rank_that_was_only_read_earlier_is_not_late():
    readings = {0: [Reading(0.004, WAITS)], 1: [Reading(0.0, IDLE), Reading(0.006, WAITS)]}

    assert not compare(0.0, readings, True).late


def test_rank_that_holds_the_gil_is_late_until_its_reading():
    assert list(compare(0.0, {0: [Reading(0.0, WAITS)], 1: [Reading(2.0, IDLE)]}, True).late) == [1]


class Ranks:
    """A channel whose ranks' rings the probe's own code writes. `behind(second)` says which of them is late."""

    def __init__(self, monkeypatch, count):
        self.period, self.now, self.dumped, self.rendezvous, self.groups = 4000, 1000.0, [], count, []
        self.pages = {os.getpid() + 1_000_000 + rank: Page(None) for rank in range(count)}
        self.writers = [rank_readings.Readings(page) for page in self.pages.values()]
        self.sampler = RankSampler(self, lambda: self.now)
        monkeypatch.setattr("hangdoctor.collect.profile._JITTER_S", 0)
        monkeypatch.setattr(rank_readings, "time", lambda: self.now)
        monkeypatch.setattr(rank_readings, "_groups", lambda: self.groups)
        monkeypatch.setattr(pyspy, "dump", lambda pid, _: self.dumped.append(list(self.pages).index(pid)) or [])

    def run(self, seconds, behind, step_s=1):
        for _ in range(4 * seconds):
            self.period += 1
            step = self.period // (4 * step_s)
            for delay_s in (0.001, 0.007):
                self.now = protocol.moment(self.period) + delay_s
                for rank, writer in enumerate(self.writers):
                    self.groups = [(0, step + (behind(step) not in (rank, None)), step)]
                    writer.take()
            if self.period % 2:
                self.sampler.tick()

    def step(self):
        for page in self.pages.values():
            page.slot(1)[protocol.TID] = page.slot(1)[protocol.STEPS] = 1
            page.header[protocol.SLOTS_USED] = 2

    def times(self):
        return self.sampler.fill(Snapshot(FORMAT, "run")).rank_times

    def rendezvous_count(self, fresh):
        return self.rendezvous

    def pids(self):
        return list(self.pages)

    def responders(self):
        return dict.fromkeys(self.pages, 1)

    def counter_file(self, pid):
        return parse_counters(bytes(self.pages[pid].bytes), CounterFile())

    def records(self, pid):
        identity = SimpleNamespace(rank=self.rank_of(pid), world_size=len(self.pages))
        return SimpleNamespace(log=SimpleNamespace(one=lambda *_: identity))

    def rank_of(self, pid):
        return list(self.pages).index(pid)


@pytest.mark.parametrize("behind", [lambda _: None, lambda step: step % 2], ids=["balanced", "in turns"])
def test_even_ranks_are_never_sampled(monkeypatch, behind):
    job = Ranks(monkeypatch, 2)

    job.run(120, behind)

    assert (job.dumped, job.sampler.may_advise) == ([], False)


def test_one_long_wait_is_one_spell_and_takes_no_sample(monkeypatch):
    job = Ranks(monkeypatch, 2)

    job.run(60, lambda _: 0, step_s=500)

    assert (job.dumped, job.times().ranks[0].late.count) == ([], 1)


def test_of_64_ranks_the_slow_one_and_a_quick_one_are_sampled_within_a_budget(monkeypatch):
    job = Ranks(monkeypatch, 64)

    job.run(60, lambda _: 37)

    assert (sorted(set(job.dumped)), len(job.dumped)) == ([0, 37], 2 * 41)
    assert [rank.rank for rank in job.times().ranks if rank.late.count] == [37]
    assert job.times().ranks[37].late.seconds == pytest.approx(60, abs=2)


@pytest.mark.parametrize("event", ["first step", "restart"])
def test_what_came_before_the_first_step_or_a_restart_is_forgotten(monkeypatch, event):
    job = Ranks(monkeypatch, 2)
    job.run(20, lambda _: 0)
    job.run(10, lambda _: None)
    assert job.sampler.may_advise

    if event == "restart":
        job.rendezvous += 2
    else:
        job.step()
    job.run(10, lambda _: None)

    assert job.times().ranks[0].late.count == 0


def test_two_jobs_at_once_are_not_compared(monkeypatch):
    job = Ranks(monkeypatch, 4)
    job.rank_of = lambda pid: list(job.pages).index(pid) % 2

    job.run(20, lambda _: 1)

    assert (job.times(), job.dumped) == (None, [])


def test_probe_gives_up_on_a_recorder_that_keeps_failing(monkeypatch):
    page = Page(None)
    page.header[protocol.RENDEZVOUS] = 1
    writer = rank_readings.Readings(page)
    monkeypatch.setattr(rank_readings, "_groups", lambda: {}["last_completed_collective"])

    for _ in range(10):
        writer.take()

    assert (writer.rest_s(9.0), writer.is_due(), readings_since(bytes(page.bytes), 0)) == (9.0, False, [])


def test_probe_reads_both_recorders_whether_they_give_numbers_or_text(monkeypatch):
    def recorder(begun, ended):
        status = {"last_enqueued_collective": begun, "last_completed_collective": ended}
        return lambda *_: pickle.dumps({"pg_status": {"0": status}})

    native = SimpleNamespace(_dump_fr_trace=recorder(3, 3), _dump_nccl_trace=recorder("1", "-1"))
    monkeypatch.setattr(
        rank_readings, "modules", {"torch._C": SimpleNamespace(_distributed_c10d=native), "_pickle": pickle}
    )
    page = Page(None)

    rank_readings.Readings(page).take()

    assert [reading.groups for reading in readings_since(bytes(page.bytes), 0)] == [{0: (3, 3), NCCL: (1, -1)}]
