"""A finding is as sure as the weakest link on its path."""

import pytest
from msgspec.structs import replace

from hangdoctor.analyze.basis import Basis, confidence
from hangdoctor.analyze.waits.traits import TRAITS
from hangdoctor.model.waits import Op, ResourceId
from hangdoctor.report.diagnosis import diagnose
from tests.support.recordings import PROGRAMS, recorded


@pytest.mark.parametrize(
    ("bases", "is_final", "expected"),
    [
        ([Basis.OWNER, Basis.RECORDED, Basis.REACHABLE], True, "proven"),
        ([Basis.OWNER], False, "likely"),
        ([Basis.OWNER, Basis.SOURCE], True, "likely"),
        ([Basis.OWNER, Basis.GUESS], True, "possible"),
    ],
)
def test_the_weakest_basis_decides(bases, is_final, expected):
    assert confidence(bases, is_final=is_final) == expected


def test_every_operation_has_its_traits():
    assert set(TRAITS) == set(Op)


@pytest.mark.parametrize("text", ["object:12", "sem:7", "proxy:7f", "pipe:[3]", "socket:[4]", "/data/fifo"])
def test_a_resource_s_id_survives_its_text(text):
    assert str(ResourceId.parse(text)) == text


def test_a_dead_pool_worker_that_shows_only_in_the_age_of_its_successor_is_a_guess():
    snapshot = recorded(PROGRAMS / "pool-task-killed-after-handled-death")
    live = [replace(process, probed=False, failures=()) for process in snapshot.processes if process.threads]

    cause = diagnose(replace(snapshot, origin="attach", processes=tuple(live))).findings[0]

    assert (cause.rule, cause.confidence) == ("zombie-worker", "possible")


def test_a_cycle_whose_locks_are_known_only_from_the_source_is_not_proven():
    whole = recorded(PROGRAMS / "done-callback-relocks")

    def unread(thread):
        return replace(thread, frames=tuple(replace(f, values={}, uses=None, held=()) for f in thread.frames))

    blind = replace(whole, processes=tuple(replace(p, threads=tuple(map(unread, p.threads))) for p in whole.processes))

    told = [(cause.rule, cause.confidence) for cause in (diagnose(whole).findings[0], diagnose(blind).findings[0])]
    assert told == [("lock-cycle", "proven"), ("lock-cycle", "likely")]
