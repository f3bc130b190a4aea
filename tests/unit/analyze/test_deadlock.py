"""Proofs on made-up jobs, and on recorded ones that lose some of their evidence."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.base import FORMAT
from hangdoctor.model.frames import Call, Frame, SourceFile, Value
from hangdoctor.model.reach import Reach
from hangdoctor.model.snapshot import Activity, Process, Snapshot, Syscall, Thread
from tests.support.recordings import RECORDED, recorded

FILE = "/job/train.py"
LIBRARY = "/usr/lib/python3.12"
UNTIMED = Syscall("futex", futex="lock")
HARMLESS = Reach()
EVENT = 7000


def thread(number, owner=None, **changes):
    """Return a thread that waits for a lock which another owns, or else computes."""
    common = {"tid": 10 + number, "ident": 1000 + number, "main": number == 0}
    if owner is None:
        frame = Frame(f"work{number}", FILE, 1, user=True)
        return replace(Thread((frame,), state="running", activity=Activity(1, cpu_s=1), **common), **changes)
    lock = Value(5000 + owner, "_thread.RLock", fields={"owner": 1000 + owner})
    frame = Frame("wait", FILE, 2, user=True, calls=(Call("lock", "__enter__", 2),), values={"lock": lock})
    return replace(Thread((frame,), state="sleeping", syscall=UNTIMED, activity=Activity(1), **common), **changes)


def on_event(**own):
    wait = Frame("Event.wait", f"{LIBRARY}/threading.py", 1, values={"self": Value(EVENT, "threading.Event")})
    return thread(0, 0, frames=(wait, Frame("main", FILE, 2, user=True, **own)))


def native(name, call):
    return Thread(tid=99, os_name=name, state="sleeping", syscall=call, activity=Activity(1))


def deadlocked(threads, source=None, origin="run", **process):
    process = {"python": "3.12", "probed": True, "alarm": False} | process
    processes = (Process(10, threads=tuple(threads), state="sleeping", **process),)
    snapshot = Snapshot(FORMAT, origin, roots=(10,), processes=processes, sources={FILE: source} if source else {})
    return {node.thread.tid - 10 for node in WaitGraph(snapshot).deadlocked}


CYCLE = [thread(0, 1), thread(1, 0)]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 5), st.lists(st.none() | st.integers(0, 5), min_size=5, max_size=5))
def test_a_thread_is_deadlocked_exactly_when_its_owners_never_lead_to_one_that_runs(first, others):
    owners = [first, *others]

    def ends_in_work(number):
        seen = set()
        while number is not None and number not in seen:
            seen.add(number)
            number = owners[number]
        return number is None

    # A main thread that goes on can end the process.
    expected = set() if ends_in_work(0) else {number for number in range(6) if not ends_in_work(number)}
    assert deadlocked(thread(number, owner, reach=HARMLESS) for number, owner in enumerate(owners)) == expected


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
    assert deadlocked(CYCLE) == {0, 1}
    assert deadlocked([thread(0, 1), thread(1, 0, **change)]) == set()


@pytest.mark.parametrize(
    ("reach", "expected"),
    [
        (None, set()),
        (Reach(effects=("exit process",)), set()),
        (Reach((f"object:{EVENT}",)), set()),
        (Reach(("object:1",), ("raise", "exit", "descriptors")), {0}),
    ],
    ids=["unknown", "ends the process", "touches the event", "touches something else"],
)
def test_a_running_thread_spoils_a_proof_unless_it_is_known_not_to_reach_the_wait(reach, expected):
    assert deadlocked([on_event(), thread(2, reach=reach)]) == expected


@pytest.mark.parametrize(
    ("signal", "reach", "catches", "expected"),
    [
        ("SIGUSR1", HARMLESS, (), {0}),
        ("SIGUSR1", None, (), set()),
        ("SIGUSR1", Reach((f"object:{EVENT}",)), (), set()),
        ("SIGUSR1", Reach(effects=("raise",)), (), set()),
        ("SIGUSR1", Reach(effects=("exit",)), (), set()),
        ("SIGUSR1", Reach(effects=("calls",)), (), {0}),
        ("SIGUSR1", Reach(effects=("calls",)), ("StopIteration",), set()),
        ("SIGTERM", Reach(effects=("exit",)), (), {0}),
        ("SIGTERM", Reach(effects=("exit",)), ("SystemExit",), set()),
        ("SIGINT", None, (), set()),
        ("SIGALRM", HARMLESS, (), set()),
        ("SIGCHLD", None, (), {0}),
    ],
)
def test_a_handler_spoils_a_proof_unless_it_is_known_not_to_end_the_wait(signal, reach, catches, expected):
    assert deadlocked([on_event(catches=catches)], caught_signals=(signal,), handlers={signal: reach}) == expected


def test_a_native_handler_may_do_anything_but_python_s_own_for_ctrl_c():
    assert deadlocked(CYCLE, caught_signals=("SIGINT", "SIGSEGV")) == {0, 1}
    assert deadlocked(CYCLE, caught_signals=("signal 40",)) == set()


def test_an_alarm_spoils_a_proof_and_code_that_never_ran_does_not():
    pager = SourceFile(calls=(Call("pager", "alarm", 1, "never_called", 30),), complete=True)

    assert deadlocked(CYCLE, alarm=True) == deadlocked(CYCLE, has_timers=True) == set()
    assert deadlocked(CYCLE, pager) == {0, 1}


@pytest.mark.parametrize(
    ("origin", "source", "expected"),
    [
        ("run", SourceFile(complete=True), set()),
        ("attach", SourceFile(complete=True), {0, 1}),
        ("attach", SourceFile(), set()),
        ("attach", SourceFile(calls=(Call("cfg", "get", 1),) * 400), set()),
        ("attach", SourceFile(calls=(Call("signal", "alarm", 1),), complete=True), set()),
    ],
)
def test_without_the_probe_an_alarm_is_ruled_out_only_by_attach_and_from_whole_source(origin, source, expected):
    assert deadlocked(CYCLE, source, origin, probed=False, alarm=None) == expected


@pytest.mark.parametrize(
    ("name", "call", "expected"),
    [
        ("pool", Syscall("futex", futex="other"), {0, 1, 89}),
        ("pool", Syscall("poll"), set()),
        ("cuda-EvtHandlr", Syscall("poll", timed=True), {0, 1}),
        ("cuda_train.py", Syscall("poll", timed=True), set()),
    ],
)
def test_a_native_thread_that_may_wake_spoils_a_proof_unless_it_is_known(name, call, expected):
    assert deadlocked([*CYCLE, native(name, call)]) == expected


def test_a_native_thread_is_not_known_by_a_name_that_it_inherited():
    threads = [replace(one, os_name="pt_nccl_test") for one in CYCLE]

    assert deadlocked([*threads, native("pt_nccl_test", Syscall("poll"))]) == set()


def test_a_progress_bar_s_thread_frees_only_those_who_wait_for_its_lock():
    def bar(number, reach=HARMLESS):
        refresh = Frame("run", f"{LIBRARY}/site-packages/rich/live.py", 1)
        return thread(number, frames=(refresh,), state="sleeping", syscall=Syscall("write"), reach=reach)

    assert deadlocked([thread(0, 1), bar(1)]) == set()
    assert deadlocked([*CYCLE, bar(2)]) == {0, 1}
    assert deadlocked([*CYCLE, bar(2, reach=None)]) == set()


@pytest.mark.parametrize(("module", "expected"), [("torch/utils/data/_utils/worker", {0, 1}), ("batcher", set())])
def test_only_a_dataloader_s_worker_loop_is_known_to_do_nothing_when_its_timeout_strikes(module, expected):
    wait, get = Frame("wait", f"{LIBRARY}/threading.py", 1), Frame("get", f"{LIBRARY}/queue.py", 1)
    loop = Frame("_worker_loop", f"{LIBRARY}/site-packages/{module}.py", 1)
    waiter = thread(0, 1, frames=(wait,))
    worker = thread(1, 0, frames=(wait, get, loop), syscall=replace(UNTIMED, timed=True, remaining_s=4))

    assert deadlocked([waiter, worker]) == expected


# What each source of evidence leaves behind when it is missing: for a frame, a thread and a process.
MISSING = {
    "values": ({"values": {}}, {}, {"semaphores": {}}),
    "traces": ({"uses": None, "held": ()}, {}, {"uses": None, "handler_uses": ()}),
    "reach": ({}, {"reach": None}, {}),
    "syntax": ({"source": "", "calls": (), "holds": (), "loops": ()}, {}, {}),
    "system calls": ({}, {"syscall": None}, {}),
    "activity": ({}, {"activity": None}, {}),
    "outsiders": ({}, {}, {"shared_outside": None}),
    "history": (
        {},
        {},
        {"probed": False, "alarm": None, "handlers": {}, "fork": None, "target": "", "name": ""}
        | dict.fromkeys(("thread_records", "usages", "creations", "failures"), ()),
    ),
}


def without(snapshot, source, chance):
    """Return a snapshot in which some frames, threads and processes lack one source of evidence."""
    if source == "files":
        return replace(snapshot, sources={file: text for file, text in snapshot.sources.items() if not chance()})
    of_frame, of_thread, of_process = MISSING[source]

    def lessened(record, changes, **parts):
        return replace(record, **parts, **(changes if chance() else {}))

    def less_thread(one):
        return lessened(one, of_thread, frames=tuple(lessened(frame, of_frame) for frame in one.frames))

    processes = (lessened(p, of_process, threads=tuple(map(less_thread, p.threads))) for p in snapshot.processes)
    return replace(snapshot, processes=tuple(processes))


def stuck(snapshot):
    return {(node.process.pid, node.thread.tid, node.thread.ident) for node in WaitGraph(snapshot).deadlocked}


@pytest.mark.parametrize("program", RECORDED, ids=lambda program: program.name)
def test_removing_evidence_never_enlarges_the_deadlocked_set(program):
    whole, dice = recorded(program), random.Random(program.name)
    sources = [*MISSING, "files"]
    for source in sources:
        for share in (1, 0.5):
            assert stuck(without(whole, source, lambda: dice.random() < share)) <= stuck(whole), source  # noqa: B023
    snapshot = whole
    for source in dice.sample(sources, len(sources)):
        earlier, snapshot = snapshot, without(snapshot, source, lambda: dice.random() < 0.3)
        assert stuck(snapshot) <= stuck(earlier), source
