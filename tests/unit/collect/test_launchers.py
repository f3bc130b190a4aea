"""Ranks without the probe are numbered from their environment, or from the call that joins the group."""

from hangdoctor.collect import launchers
from hangdoctor.model.frames import Frame, Value
from hangdoctor.model.snapshot import Process, Thread
from tests.support.texts import TORCH

TRAINING = Frame("fit", "/srv/job/fit.py", 3, user=True)


def ranks(monkeypatch, *chain):
    """Return the ranks of processes, given as (RANK, frame), of which each is the parent of the next."""
    given = [{"RANK": rank, "WORLD_SIZE": "4"} if rank else {} for rank, _ in chain]
    monkeypatch.setattr(launchers, "_variables", lambda pid: given[pid - 1])
    processes = [
        Process(pid, pid - 1 or None, python="3.11", threads=(Thread((frame,)),))
        for pid, (_, frame) in enumerate(chain, 1)
    ]
    return [process.rank for process in launchers.with_ranks(processes)]


def test_neither_the_launcher_nor_a_worker_is_a_rank(monkeypatch):
    launching = Frame("launch_agent", f"{TORCH}/distributed/launcher/api.py", 9)
    assert ranks(monkeypatch, ("1", launching), ("2", TRAINING), ("2", TRAINING)) == [None, 2, None]


def test_a_process_that_is_joining_has_the_rank_that_it_passed(monkeypatch):
    arguments = {"rank": Value(1, number=3), "world_size": Value(2, number=4)}
    joining = Frame("init_process_group", f"{TORCH}/distributed/distributed_c10d.py", 9, values=arguments)
    assert ranks(monkeypatch, ("", TRAINING), ("", joining)) == [None, 3]
