"""Proofs on made-up jobs in which threads wait for locks that record their owner."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.base import FORMAT
from hangdoctor.model.frames import Call, Frame, SourceFile, Value
from hangdoctor.model.snapshot import Activity, Process, Snapshot, Syscall, Thread

FILE = "/job/train.py"
LIBRARY = "/usr/lib/python3.12"
UNTIMED = Syscall("futex", futex="lock")


def thread(number, owner=None, **changes):
    """Return a thread that waits for a lock which another owns, or else computes."""
    common = {"tid": 10 + number, "ident": 1000 + number, "main": number == 0}
    if owner is None:
        frame = Frame(f"work{number}", FILE, 1, user=True)
        return Thread((frame,), state="running", activity=Activity(1, cpu_s=1), **common)
    lock = Value(5000 + owner, "_thread.RLock", fields={"owner": 1000 + owner})
    frame = Frame("wait", FILE, 2, user=True, calls=(Call("lock", "__enter__", 2),), values={"lock": lock})
    return replace(Thread((frame,), state="sleeping", syscall=UNTIMED, activity=Activity(1), **common), **changes)


def deadlocked(threads, calls=(), **process):
    processes = (Process(10, threads=tuple(threads), state="sleeping", **process),)
    snapshot = Snapshot(FORMAT, "run", roots=(10,), processes=processes, sources={FILE: SourceFile({}, calls)})
    return {node.thread.tid - 10 for node in WaitGraph(snapshot).deadlocked}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.none() | st.integers(0, 5), min_size=6, max_size=6))
def test_a_thread_is_deadlocked_exactly_when_its_owners_never_lead_to_one_that_runs(owners):
    def ends_in_work(number):
        seen = set()
        while number is not None and number not in seen:
            seen.add(number)
            number = owners[number]
        return number is None

    expected = {number for number in range(6) if not ends_in_work(number)}
    assert deadlocked(thread(number, owner) for number, owner in enumerate(owners)) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"syscall": replace(UNTIMED, timed=True, remaining_s=30)},
        {"activity": None},
        {"activity": Activity(1, wakeups=1)},
        {"activity": Activity(1, moved=True)},
    ],
    ids=["a timeout", "one sample only", "it woke", "it moved"],
)
def test_one_doubtful_thread_spoils_the_proof_of_a_cycle(change):
    assert deadlocked([thread(0, 1), thread(1, 0)]) == {0, 1}
    assert deadlocked([thread(0, 1), thread(1, 0, **change)]) == set()


def test_an_alarm_handler_spoils_a_proof():
    assert deadlocked([thread(0, 1), thread(1, 0)], caught_signals=("SIGALRM",)) == set()


@pytest.mark.parametrize(("method", "expected"), [("interrupt_main", set()), ("put", {0, 1})])
def test_a_running_thread_spoils_a_proof_only_if_its_code_can_use_force(method, expected):
    calls = (Call("_thread", method, 9, "work2"),)
    assert deadlocked([thread(0, 1), thread(1, 0), thread(2)], calls) == expected


def test_a_lock_that_a_progress_bar_s_thread_holds_while_it_writes_is_no_deadlock():
    refresh = Frame("run", f"{LIBRARY}/site-packages/rich/live.py", 1)
    writer = replace(thread(1), frames=(refresh,), state="sleeping", syscall=Syscall("write"), activity=Activity(1))

    assert deadlocked([thread(0, 1), writer]) == set()


@pytest.mark.parametrize(("module", "expected"), [("torch/utils/data/_utils/worker", {0, 1}), ("batcher", set())])
def test_only_a_dataloader_s_worker_loop_is_known_to_do_nothing_when_its_timeout_strikes(module, expected):
    wait, get = Frame("wait", f"{LIBRARY}/threading.py", 1), Frame("get", f"{LIBRARY}/queue.py", 1)
    loop = Frame("_worker_loop", f"{LIBRARY}/site-packages/{module}.py", 1)
    waiter = thread(0, 1, frames=(wait,))
    worker = thread(1, 0, frames=(wait, get, loop), syscall=replace(UNTIMED, timed=True, remaining_s=4))

    assert deadlocked([waiter, worker]) == expected
