"""How long a job has stood still, from how long its threads have slept."""

import pytest
from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.standstill import still_seconds
from hangdoctor.model.base import FORMAT
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Activity, OpenFile, Process, Snapshot, Syscall, Thread

LINE = (Frame("fetch", "/job/train.py", 9, True),)
HOUR = 3600.0


def reader(pid, asleep_s, *, parent=None, repeats=False, **connection):
    call, activity = Syscall("read", fds=(3,)), Activity(1.0, repeats=repeats)
    thread = Thread(LINE, tid=pid, main=True, state="sleeping", syscall=call, activity=activity, asleep_s=asleep_s)
    link = OpenFile(f"socket:[{pid}]", "socket", True, True, peer_address="192.0.2.1:80", **connection)
    return Process(pid, parent, python="3.11", state="sleeping", threads=(thread,), files={3: link})


def waiter(asleep_s, timed=False):
    process = reader(1, asleep_s)
    return replace(process, threads=(replace(process.threads[0], syscall=Syscall("wait", timed, child=2)),))


@pytest.mark.parametrize(
    ("processes", "seconds"),
    [
        ([reader(1, HOUR)], HOUR),
        ([reader(1, None)], 0),
        ([reader(1, 2, silent_s=HOUR, unanswered=True)], HOUR),
        ([reader(1, 0, silent_s=HOUR, repeats=True)], HOUR),
        ([reader(1, 2, silent_s=HOUR)], 2),
        ([waiter(HOUR), reader(2, 5, parent=1)], 5),
        ([waiter(5), reader(2, HOUR, parent=1)], 5),
        ([waiter(0.1, timed=True), reader(2, HOUR, parent=1)], HOUR),
    ],
    ids=[
        "asleep",
        "not known",
        "woken while an answer is due",
        "polling a silent connection",
        "just turned to a silent connection",
        "waiting for a child that has just moved",
        "just began to wait for a child",
        "checking on a child",
    ],
)
def test_it_is_the_time_since_anything_on_the_chain_moved(processes, seconds):
    assert still_seconds(WaitGraph(Snapshot(FORMAT, "attach", roots=(1,), processes=tuple(processes)))) == seconds
