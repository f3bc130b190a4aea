"""The pure parts of explaining a mismatch between ranks."""

import ast
import random

import pytest
from msgspec.structs import replace

from hangdoctor.analyze.edges.operations import contradicting
from hangdoctor.findings.ranks.skew import first_extra
from hangdoctor.model.frames import Value
from hangdoctor.model.history import Collective
from hangdoctor.model.ranks import Named, RankState
from hangdoctor.report.diagnosis import diagnose
from hangdoctor.source.ast_facts import facts_at
from hangdoctor.source.keys import key_text
from tests.support.ranks import asleep, of_torch, own, rank, snapshot, spinning


def numbered(sites):
    return dict(enumerate(sites, 1))


@pytest.mark.parametrize("seed", range(50))
def test_calls_that_one_rank_adds_are_found_however_late_the_ranks_wait(seed):
    draw = random.Random(seed)
    common = [1, 2, 3] * 20
    at, extra = draw.randrange(1, 30), [9] * draw.randint(1, 2)
    last = at + len(extra) + draw.randint(1, 12)

    own_sites = numbered([*common[:at], *extra, *common[at:]][:last])

    assert first_extra(own_sites, numbered(common[:last]), last) == at + 1
    assert first_extra(numbered(common[:last]), own_sites, last) is None


@pytest.mark.parametrize(
    ("one", "other"),
    [([7, 1, 1, 1], [7, 1, 1, 2]), ([7, 3, 1, 3, 1], [7, 4, 1, 4, 2]), ([1, 1], [1, 1])],
    ids=["fewer batches", "a pair of lines for one call", "alike"],
)
def test_ranks_that_kept_in_step_have_no_earlier_extra_call(one, other):
    assert first_extra(numbered(one), numbered(other), len(one)) is None


def nccl(operation, sizes="", **fields):
    return Collective(operation, 5, "0", sizes=sizes, backend="nccl", **fields)


@pytest.mark.parametrize(
    ("one", "others", "is_proof"),
    [
        (nccl("allreduce", "2x4"), [nccl("allreduce", "8")], False),
        (nccl("allreducebarrier", "1"), [nccl("allreduce", "1")], False),
        (nccl("allreduce", "4"), [nccl("allreduce", "8"), nccl("allreduce", "4"), nccl("coalesced")], False),
        (nccl("allreduce", "2x4"), [nccl("allreduce", "9")], True),
        (nccl("allreducebarrier", "1"), [nccl("allreduce", "2")], True),
        (nccl("allreduce", "1"), [nccl("broadcast", "1")], True),
    ],
)
def test_only_operations_that_nccl_cannot_complete_together_contradict(one, others, is_proof):
    assert bool(contradicting(one, others)) is is_proof


def test_broadcast_that_is_over_on_its_root_is_still_the_other_side():
    sent = nccl("broadcast", "1", finished=True, frames=(own(14, "dist.broadcast(x, 0)"),))
    root = rank(0, 2, spinning(own(20, "x.item()")), collectives=(sent, replace(nccl("allreduce"), sequence=6)))
    other = rank(1, 2, spinning(own(20, "x.item()")), collectives=(nccl("allreduce", "1"),))

    cause = diagnose(snapshot(*(replace(one, recorded=True, cuda=True) for one in (root, other)))).findings[0]

    assert cause.rule == "collective-mismatch"
    assert "rank 0 made broadcast #5" in [step.text for step in cause.chain]


def test_stop_flag_that_a_librarys_callback_set_leads_to_that_callback():
    def training(number, operation, stop, **fields):
        trainer = Value(1, "transformers.trainer.Trainer", fields={"should_training_stop": stop})
        call = of_torch("distributed/distributed_c10d.py", operation)
        return rank(number, 2, asleep(call, replace(own(30, "trainer.train()"), values={"trainer": trainer})), **fields)

    state = RankState(flags=(Named("should_training_stop", own(25, "callbacks = [EarlyStoppingCallback(2)]")),))

    job = snapshot(training(0, "all_reduce", 0), training(1, "barrier", 1, rank_state=state))

    cause = diagnose(job).findings[0]
    assert (cause.locations[0].line, "equal on all ranks" in cause.fixes[0].text) == (25, True)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('f"{name}/{epoch + 1:03d}"', "seed/008"),
        ('name + "-" + str(self.epoch)', "seed-2"),
        ('f"{unknown}"', ""),
        ("make_key(epoch)", ""),
        ('f"{epoch:999999999d}"', ""),
        ("name - 1", ""),
    ],
)
def test_key_is_worked_out_or_left_out(source, text):
    assert key_text(ast.parse(source).body[0].value, {"name": "seed", "epoch": 7, "self.epoch": 2}) == text


def test_lines_that_run_on_the_way_out_are_told_from_those_of_a_handler_that_goes_on():
    tree = ast.parse(
        "try:\n  step()\nexcept KeyError:\n  retry()\nexcept OSError:\n  wait()\n  sys.exit(1)\n"
        "except Exception:\n  wait()\n  raise\nfinally:\n  wait()"
    )

    assert [line for line in (2, 4, 6, 9, 12) if facts_at(tree, line).cleans_up] == [6, 9, 12]
