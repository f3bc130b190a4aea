"""What the kernel's times say of a job: how long it has stood still, and whether its peer is silent."""

import pytest
from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.progress import awaits_silent_peer
from hangdoctor.analyze.standstill import still_seconds
from hangdoctor.model.base import FORMAT
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Activity, OpenFile, Process, Snapshot, Syscall, Thread

LINE = (Frame("fetch", "/job/train.py", 9, True),)
HOUR = 3600.0
RESTS, CHECKS, STEPS = Activity(1.0), Activity(1.0, 0.0005, 5), Activity(1.0, 0.02, 5)
READ, POLL = Syscall("read", fds=(3,)), Syscall("poll", True, fds=(3,))
WAIT, TIMED_WAIT = Syscall("wait", child=2), Syscall("wait", True, child=2)
TRAINS = Thread(LINE, tid=7, state="running", activity=Activity(1.0, 0.9))


def process(asleep_s, call=READ, activity=RESTS, *, pid=1, beside=(), **connection):
    thread = Thread(LINE, tid=pid, main=True, state="sleeping", syscall=call, activity=activity, asleep_s=asleep_s)
    link = OpenFile(f"socket:[{pid}]", "socket", True, True, peer_address="192.0.2.1:80", **connection)
    return Process(pid, pid - 1, python="3.11", state="sleeping", threads=(thread, *beside), files={3: link})


def graph(*processes):
    return WaitGraph(Snapshot(FORMAT, "attach", roots=(1,), processes=processes))


CASES = {
    "asleep": ([process(HOUR)], HOUR),
    "not known": ([process(None)], 0),
    "woken while an answer is due": ([process(2, silent_s=HOUR, unanswered=True)], HOUR),
    "polling a silent connection": ([process(0, POLL, CHECKS, silent_s=HOUR)], HOUR),
    "looking at it between steps": ([process(0, POLL, STEPS, silent_s=HOUR, unanswered=True)], 0),
    "just turned to it": ([process(2, silent_s=HOUR)], 2),
    "waiting for a child that has just moved": ([process(HOUR, WAIT), process(5, pid=2)], 5),
    "just began to wait for a child": ([process(5, WAIT), process(HOUR, pid=2)], 5),
    "checking on a child": ([process(0.1, TIMED_WAIT, CHECKS), process(HOUR, pid=2)], HOUR),
    "checking on it between steps": ([process(0.1, TIMED_WAIT, STEPS), process(HOUR, pid=2)], 0.1),
    "beside a thread that trains": ([process(HOUR, beside=[TRAINS])], 0),
    "parked": ([process(HOUR, Syscall("pause"))], 0),
}


@pytest.mark.parametrize(("processes", "seconds"), CASES.values(), ids=CASES)
def test_a_standstill_is_as_old_as_the_last_move_of_anything_that_could_be_the_work(processes, seconds):
    assert still_seconds(graph(*processes)) == seconds


@pytest.mark.parametrize(("silent_s", "is_silent"), [(40, True), (0.5, False), (None, False)])
def test_a_loop_that_gets_replies_has_no_silent_peer(silent_s, is_silent):
    assert awaits_silent_peer(graph(process(0, POLL, replace(CHECKS, seconds=10), silent_s=silent_s))) is is_silent
