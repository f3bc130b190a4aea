"""What becomes of a stall's ranks, on a fake clock and made-up processes."""

import pytest
from msgspec.structs import replace

from hangdoctor.model.history import Collective, Ending, Failure
from hangdoctor.model.snapshot import Process, amend
from hangdoctor.monitor.events import Hang, RanksLost, Recovered
from hangdoctor.monitor.rank_watch import SETTLE_S, RankWatch
from tests.support.ranks import asleep, blocked, in_barrier, of_torch, own, rank, snapshot, spinning

AGENT = Process(1, threads=(asleep(of_torch("distributed/elastic/agent/server/api.py", "_invoke_run"), call="sleep"),))
TIMEOUT = Failure("process", "RuntimeError", "gloo: Timed out waiting 9000ms for recv operation to complete")


def stall_of(*ranks, agent=(AGENT,)):
    return snapshot(*agent, *(replace(process, parent=1) for process in ranks), verdict="unknown", stalled_s=3.0)


STALL = stall_of(in_barrier(0, 2), blocked(1, 2))
HANG = Hang(amend(STALL, verdict="hang"))


class Ranks:
    def __init__(self):
        self.now, self.counted, self.histories, self.hung_elsewhere = 0.0, 0, {}, False
        self.watch = RankWatch(lambda: self.histories, lambda: self.hung_elsewhere, lambda: self.now, self.is_running)

    def is_running(self, process):
        return not self.histories.get(process.pid, process).ending

    def tick(self, *events, stall=None, after_s=0.5):
        self.now += after_s
        return self.watch.review(list(events), stall, lambda: self.counted)

    def befall(self, number, **history):
        self.histories[100 + number] = Process(100 + number, rank=number, **history)


@pytest.fixture
def ranks():
    return Ranks()


@pytest.mark.parametrize("fate", [{}, {"ending": Ending(status=0)}])
def test_a_recovery_is_told_once_the_ranks_have_outlived_it(ranks, fate):
    assert ranks.tick(HANG) == [HANG]
    assert ranks.tick(Recovered()) == []
    ranks.befall(1, **fate)

    assert (ranks.tick(after_s=SETTLE_S), ranks.tick(after_s=SETTLE_S)) == ([Recovered()], [])


def test_a_job_without_ranks_recovers_at_once(ranks):
    ranks.tick(Hang(snapshot()))

    assert ranks.tick(Recovered()) == [Recovered()]


@pytest.mark.parametrize(
    "fate", [{"ending": Ending(status=1)}, {"ending": Ending(signal="SIGKILL")}, {"failures": (TIMEOUT,)}]
)
def test_a_rank_that_prints_and_then_dies_has_not_recovered(ranks, fate):
    ranks.tick(HANG)
    ranks.tick(Recovered())
    ranks.befall(0, **fate)

    assert ranks.tick(after_s=SETTLE_S) == [RanksLost(HANG.snapshot, (0,))]
    assert ranks.tick(HANG) == [], "the other rank is in the same hang still"
    assert ranks.tick(Recovered()) + ranks.tick(after_s=60) == []
    ranks.counted += 1
    assert ranks.tick() == [RanksLost(HANG.snapshot, (0,), went_on=True)]


ABORTED = replace(in_barrier(0, 2), collectives=(Collective("barrier", sequence=4),))


@pytest.mark.parametrize(
    ("stall", "fate", "timed_out"),
    [
        (STALL, {"failures": (TIMEOUT,), "ending": Ending(status=1)}, True),
        (stall_of(ABORTED, blocked(1, 2)), {"ending": Ending(signal="SIGABRT")}, True),
        (STALL, {"ending": Ending(signal="SIGKILL")}, False),
        (
            stall_of(in_barrier(0, 2), rank(1, 2, spinning(own(5, "evaluate()")))),
            {"failures": (TIMEOUT,), "ending": Ending(status=1)},
            False,
        ),
    ],
    ids=["gloo", "nccl", "killed", "only slow"],
)
def test_a_stall_was_a_hang_if_a_timeout_ended_it(ranks, stall, fate, timed_out):
    ranks.tick(stall=stall)
    ranks.befall(0, **fate)

    [loss] = ranks.tick(after_s=7)

    assert (loss.timed_out, loss.stall.watch.stalled_s) == (timed_out, 10 if timed_out else 3)


def test_a_busy_stall_is_followed_only_on_a_gpu_and_never_in_place_of_an_idle_one(ranks):
    on_gpu = amend(stall_of(replace(blocked(0, 1), cuda=True)), state="busy")
    ranks.tick(stall=amend(STALL, state="busy"))
    assert not ranks.watch.has_stall
    ranks.tick(stall=on_gpu)
    assert ranks.watch.has_stall

    ranks.tick(stall=STALL)
    ranks.tick(stall=on_gpu)
    ranks.befall(0, ending=Ending(status=1))

    assert ranks.tick() == [RanksLost(STALL, (0,))]


def test_a_hang_that_another_machine_calls_is_not_blamed_on_the_ranks_end(ranks):
    ranks.tick(stall=STALL)
    ranks.befall(1, ending=Ending(signal="SIGTERM"))
    ranks.hung_elsewhere = True

    [hang] = ranks.tick(Hang(snapshot(AGENT)))

    assert (hang.snapshot.processes, hang.snapshot.watch.verdict) == (STALL.processes, "hang")
