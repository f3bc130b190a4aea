"""When measured lateness earns advice, and what it then says."""

import msgspec
import pytest
from msgspec.structs import replace

from hangdoctor.model.base import FORMAT
from hangdoctor.model.dataloader import Loader, Sample, Starvation
from hangdoctor.model.frames import Frame
from hangdoctor.model.rank_times import RankTime, RankTimes, Spells
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.report.diagnosis import diagnose

LOOP, FORWARD = Frame("train", "/job/train.py", 30, True), Frame("train", "/job/train.py", 31, True)
AUGMENT, GETITEM = Frame("augment", "/job/train.py", 12, True), Frame("Clips.__getitem__", "/job/data.py", 8, True)
C10D = "/env/site-packages/torch/distributed/distributed_c10d.py"
ALL_REDUCE, RECV = (
    (Frame(name, C10D, 1), Frame("train", "/job/train.py", 32, True)) for name in ("all_reduce", "recv")
)
OFTEN = Spells(((0.25, 160),))
# Both spend most of a step in `forward`, so only the difference shows the line.
COMMON = Sample((FORWARD,), 24, 24)
QUICK = RankTime(0, 100, waiting=OFTEN, cpu_share=0.6, samples=(COMMON, Sample(ALL_REDUCE, 16)))
SLOW = RankTime(1, 101, late=OFTEN, cpu_share=1.0, samples=(COMMON, Sample((AUGMENT, LOOP), 16, 16)))


def advice(*ranks, loaders=(), verdict="ok", **changes):
    times = replace(RankTimes(100, len(ranks), ranks), **changes)
    snapshot = Snapshot(FORMAT, "run", cwd="/job", watch=Watch(verdict=verdict), loaders=loaders, rank_times=times)
    report = diagnose(msgspec.json.decode(msgspec.json.encode(snapshot), type=Snapshot))
    assert not report.gaps
    return next((finding for finding in report.findings if finding.rule == "slow-rank"), None)


def test_advice_names_the_rank_the_time_and_the_line_that_takes_the_difference():
    finding = advice(QUICK, SLOW)

    assert finding.summary.startswith("rank 0 kept waiting for rank 1, which cost about 40 s, 40% of the 100 s")
    assert "where it computes" in finding.summary
    assert ([place.line for place in finding.locations], finding.confidence) == ([12, 30], "likely")


def test_several_slow_ranks_get_their_own_lines():
    second = replace(SLOW, rank=3, late=Spells(((0.25, 100),)), waiting=Spells(((0.25, 60),)))
    second = replace(second, samples=(Sample((GETITEM,), 10), COMMON))

    finding = advice(QUICK, SLOW, replace(QUICK, rank=2), second)

    assert "ranks 0, 2 kept waiting for ranks 1, 3" in finding.summary
    assert "Rank 3 loses most at data.py:8." in finding.summary


def test_a_few_long_saves_count_among_many_short_turns():
    turns, saves = (0.25, 40), (6.0, 5)
    quick = replace(QUICK, late=Spells((turns,)), waiting=Spells((turns, saves)))

    assert advice(quick, replace(SLOW, late=quick.waiting, waiting=quick.late))


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"late": Spells(((80.0, 1),))}, id="one long wait"),
        pytest.param({"late": Spells(((0.25, 10), (30.0, 2)))}, id="two long waits"),
        pytest.param({"late": Spells(((0.25, 40),))}, id="a small loss"),
        pytest.param({"late": Spells(((5.0, 13),)), "waiting": Spells(((5.0, 7),))}, id="turns, uneven by chance"),
        pytest.param({"cpu_share": 0.6, "queued_share": 0.4}, id="queued for a core"),
        pytest.param({"samples": (COMMON, Sample(RECV, 16))}, id="waits in recv"),
        pytest.param({"samples": QUICK.samples, "cpu_share": 0.6}, id="waits under another number"),
        pytest.param({"samples": ()}, id="no stacks"),
        pytest.param({"unexplained_s": 55.0}, id="waits for its device or another machine"),
    ],
)
def test_no_advice(changes):
    assert advice(QUICK, replace(SLOW, **changes)) is None


def test_rank_that_computes_more_is_slow_on_a_loaded_machine_too():
    assert advice(replace(QUICK, cpu_share=0.2, queued_share=0.4), replace(SLOW, cpu_share=0.33, queued_share=0.67))


def test_ranks_that_work_on_after_beginning_a_collective_lose_nothing_unless_they_spin_for_a_device():
    working = replace(QUICK, samples=(Sample((FORWARD,), 40, 40),))

    assert advice(working, SLOW) is None
    assert advice(working, SLOW, on_device=True)


def test_advice_on_one_of_several_machines_says_so():
    assert "Only 2 of 16 ranks" in advice(QUICK, SLOW, world_size=16).summary


def test_crashed_job_gets_no_advice():
    assert advice(QUICK, SLOW, verdict="failed") is None


def test_longer_waits_for_batches_are_put_down_to_the_loader():
    fed = Loader(100, "Clips", 100, (LOOP,), workers=2, epochs=1, batches=400, waited_s=5)
    starved = replace(fed, pid=101, waited_s=44, starvation=Starvation(40, (Sample((GETITEM,), 9),)))

    finding = advice(QUICK, SLOW, loaders=(fed, starved))

    assert "waiting for its DataLoader of Clips" in finding.summary
    assert finding.locations[0].file == "data.py"
    assert "DataLoader" not in advice(QUICK, SLOW, loaders=(replace(starved, pid=100), starved)).summary
