"""The notes that supervisors exchange, on a fake clock."""

import os

import pytest

from hangdoctor.cluster import peers as protocol
from hangdoctor.cluster.identity import machine_of
from hangdoctor.cluster.peers import NOTES, SILENT_S, Peers, Standing
from hangdoctor.model.cluster import Machine, Rendezvous
from hangdoctor.model.snapshot import Process
from hangdoctor.store import RunFolder
from tests.support.ranks import blocked, in_barrier, snapshot


class Folder:
    def __init__(self, path):
        self.path, self.now = path, 0.0

    def join(self, rank, job="j", replaces=""):
        peers = Peers(RunFolder(self.path), None, clock=lambda: self.now, replaces=replaces)
        peers.machine = Machine(f"n{rank}", job, (rank,), 2)
        peers.exchange()
        return peers

    def wait(self, seconds, *alive):
        for _ in range(2):
            self.now += seconds / 2
            for peers in alive:
                peers.exchange()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_hang_needs_every_machine_to_be_overdue(folder):
    waiting, working = folder.join(0), folder.join(1)
    waiting.tell(Standing.OVERDUE)
    assert not waiting.agree(Standing.OVERDUE), "it has not looked yet"

    folder.wait(10, waiting, working)
    assert waiting.are_all_heard() and not waiting.agree(Standing.OVERDUE)

    working.tell(Standing.OVERDUE)
    folder.wait(10, waiting, working)
    assert waiting.agree(Standing.OVERDUE)


def test_machine_that_falls_silent_is_out_of_sight_whatever_its_files_time_says(folder):
    waiting, gone = folder.join(0), folder.join(1)
    waiting.tell(Standing.OVERDUE)
    folder.wait(10, waiting, gone)
    for note in folder.path.glob(f"{NOTES}/*/*"):
        os.utime(note, (2**32, 2**32))

    folder.wait(4 * SILENT_S, waiting)

    assert not waiting.are_all_heard()


def test_notes_of_another_job_or_an_earlier_run_or_damaged_count_for_nothing(folder):
    earlier = folder.join(1)
    earlier.tell(Standing.REPORTED)
    earlier.exchange()
    waiting, stranger = folder.join(0), folder.join(1, job="another")
    for notes in folder.path.glob(f"{NOTES}/*"):
        (notes / "damaged").write_text('{"machine": 3')
    waiting.tell(Standing.OVERDUE)

    folder.wait(10, waiting, stranger)

    assert waiting.agree(Standing.OVERDUE)
    assert not waiting.are_all_heard() and not waiting.has_called_hang()


def test_call_of_a_hang_is_followed_once(folder):
    caller, follower = folder.join(0), folder.join(1)
    caller.tell(Standing.REPORTED)
    follower.tell(Standing.LOOKS_STUCK)
    folder.wait(10, caller, follower)
    assert follower.has_called_hang()

    follower.tell(Standing.REPORTED)
    follower.tell(Standing.MOVING)

    assert not follower.has_called_hang()


def test_note_of_an_attempt_that_was_restarted_counts_no_more(folder):
    staying = folder.join(0)
    known = set(folder.path.glob(f"{NOTES}/*/*"))
    restarted = folder.join(1)
    [note] = set(folder.path.glob(f"{NOTES}/*/*")) - known
    restarted.call_hang()
    restarted.tell(Standing.MOVING)
    staying.tell(Standing.LOOKS_STUCK)
    folder.wait(10, restarted, staying)
    assert staying.has_called_hang()

    folder.wait(10, folder.join(1, replaces=note.name), staying)

    assert staying.are_all_heard() and not staying.has_called_hang()


def test_restart_waits_for_the_other_machines_to_end(folder):
    first, second = folder.join(0), folder.join(1)
    first.call_hang()
    folder.wait(10, second, first)
    awaited, looks = first.still_running(), []
    first.close()

    def second_ends_late():
        folder.now += 1
        looks.append(folder.now)
        if len(looks) == 2:
            second.close()

    first.wait_for_end(awaited, 60, second_ends_late)

    assert (len(looks), first.still_running()) == (2, set())


def test_machine_that_has_ended_still_gives_its_evidence(folder):
    waiting, ended = folder.join(0), folder.join(1)
    ended.joined(snapshot(blocked(1, 2), verdict="ok"), ended=True)
    folder.now += 10

    assert [process.node for process in waiting.joined(snapshot(in_barrier(0, 2))).processes] == ["n0", "n1"]


def test_folder_that_hangs_delays_the_report_only_so_long(folder, monkeypatch):
    monkeypatch.setattr(protocol, "_GATHER_S", 0.1)
    monkeypatch.setattr(protocol, "_GATHER_AT_END_S", 0.1)
    waiting = folder.join(0)
    # Opening a FIFO blocks as a dead mount does.
    trap = next(folder.path.glob(f"{NOTES}/*")) / "trap"
    os.mkfifo(trap)
    folder.now += 10
    try:
        alone = waiting.joined(snapshot(in_barrier(0, 2)))

        assert alone.gaps == ("No report from the machine of rank 1.",)
        assert not waiting.are_all_heard()
    finally:
        os.close(os.open(trap, os.O_RDWR))
        trap.unlink()


def job_of(address, run_id="none", nodes=(2, 2), **environment):
    machine = machine_of([Process(1, rendezvous=Rendezvous(address, run_id, nodes))], environment)
    return machine and machine.job


def test_job_is_known_by_its_launcher_and_scheduler():
    assert job_of("head:29500", nodes=(1, 1)) is None
    assert len({job_of("head:29500"), job_of("head:29501"), job_of("head:29500", "second")}) == 3
    assert job_of("localhost:29500", SLURM_JOB_ID="7") == job_of("head:29500", SLURM_JOB_ID="7")
    assert job_of("head:29500", SLURM_JOB_ID="7") != job_of("head:29500", SLURM_JOB_ID="7", SLURM_RESTART_COUNT="1")
    assert job_of("localhost:29500", HANGDOCTOR_JOB_ID="x") == job_of("head:29500", HANGDOCTOR_JOB_ID="x")
