"""Which line slower steps are blamed on, and when none is."""

import msgspec
import pytest
from msgspec.structs import replace

from hangdoctor.model.base import FORMAT
from hangdoctor.model.dataloader import Loader, Sample, Starvation
from hangdoctor.model.frames import Frame
from hangdoctor.model.slowdown import Slowdown, Speed
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.report.diagnosis import diagnose


def own(line, **facts):
    return Frame("train", "/job/train.py", line, True, **facts)


def library(module, function):
    return Frame(function, f"/env/site-packages/{module}.py", 1)


MODULE, OPTIMIZER = library("torch/nn/modules/module", "_call_impl"), library("torch/optim/adam", "step")
FORWARD = (own(5), MODULE, own(20))
BACKWARD = (library("torch/autograd/graph", "_engine_run_backward"), own(21))
SCORING = (own(5), MODULE, own(40, contexts=("no_grad",)))
LOADING = (library("torch/utils/data/dataloader", "_try_get_data"), own(19))
# Lightning calls a hook inside the optimizer's step.
CALLBACK = (library("plots/draw", "figure"), own(30), OPTIMIZER, own(60))
SLOWDOWN = Slowdown(100, "step", Speed(1200, 1300, 0.1, 1 << 30), Speed(1500, 1500, 0.7, 1 << 30))


def seen(*stacks, **changes):
    return replace(SLOWDOWN, **{"samples": tuple(Sample(*stack) for stack in stacks), **changes})


def advice(*slowdowns, loaders=(), verdict="ok"):
    watch = Watch(verdict, started_at=1000)
    snapshot = Snapshot(FORMAT, "run", cwd="/job", watch=watch, slowdowns=slowdowns, loaders=loaders)
    report = diagnose(msgspec.json.decode(msgspec.json.encode(snapshot), type=Snapshot))
    assert not report.gaps
    return next((finding for finding in report.findings if finding.rule == "slowdown"), None)


def lines(finding):
    return [place.line for place in finding.locations]


def test_it_says_since_when_by_how_much_and_where():
    finding = advice(seen((CALLBACK, 34), (BACKWARD, 4), (FORWARD, 2)))

    assert finding.summary == (
        "since step 1,200, 5 min into the run, steps have suddenly become 7 times slower: 0.7 s each, against 0.1 s "
        "before. About 0.59 s of each goes to this line."
    )
    assert (lines(finding), finding.advice) == ([30, 60], True)
    assert "figure (plots/draw.py)" in finding.evidence[1]


@pytest.mark.parametrize(("memory", "is_told"), [(3 << 30, True), ((1 << 30) + (60 << 20), False)])
def test_it_says_so_if_memory_grew_with_it(memory, is_told):
    finding = advice(seen((CALLBACK, 40), now=replace(SLOWDOWN.now, memory=memory), gradual=True))

    assert "gradually" in finding.summary
    assert finding.summary.endswith("Memory grew with it, from 1.0 GiB to 3.0 GiB.") is is_told


def test_a_backward_pass_that_takes_nearly_all_gets_the_fix_for_a_growing_graph():
    finding = advice(seen((BACKWARD, 38), (FORWARD, 2)))

    assert (lines(finding), finding.fixes[0].code) == ([21], "state = state.detach()")


def test_a_wait_for_batches_leads_to_the_workers_line():
    starvation = Starvation(60, (Sample((), 30), Sample((own(8),), 20), Sample((own(9),), 3)))
    loader = Loader(100, "Clips", 1e6, workers=2, starvation=starvation)

    assert lines(advice(seen((LOADING, 35), (BACKWARD, 5)), loaders=(loader,))) == [8, 19]


def test_of_several_ranks_the_one_that_the_others_wait_for_is_blamed():
    waiting, working = seen((BACKWARD, 40), is_rank=True), seen((CALLBACK, 30), (BACKWARD, 10), is_rank=True, pid=101)

    assert (advice(waiting), lines(advice(waiting, working))[0]) == (None, 30)


def test_scoring_counts_only_where_every_step_is_known_to_pay_for_it():
    assert advice(seen((SCORING, 40))) is None
    assert lines(advice(seen((SCORING, 40), timed_singly=True))) == [5, 40]


@pytest.mark.parametrize(
    "slowdown",
    [
        seen((BACKWARD, 27), (FORWARD, 11), (CALLBACK, 2)),
        seen((CALLBACK, 40), queued_share=0.7),
        seen((CALLBACK, 3)),
        seen((BACKWARD, 5)),
        seen((CALLBACK, 40), unit="mark"),
    ],
    ids=["a larger model", "a busy machine", "too few samples", "too few to tell from an ordinary step", "next stage"],
)
def test_these_get_no_advice(slowdown):
    assert advice(slowdown) is None


def test_without_stacks_it_is_only_possible_and_a_hang_has_none():
    assert (advice(seen(samples=None)).confidence, advice(seen((CALLBACK, 40)), verdict="hang")) == ("possible", None)
