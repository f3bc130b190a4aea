"""Jobs with many processes or threads, whose stacks are read from memory and whose crowds are not each walked."""

import os
import signal
import sys
from contextlib import closing

import pytest

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.collect import process_reader
from hangdoctor.collect.collector import Collector
from hangdoctor.collect.cpython import libc
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import LAYOUTS
from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.cpython.siblings import Siblings
from hangdoctor.collect.stacks import pyspy
from hangdoctor.libraries.paths import is_probe_file
from hangdoctor.model.waits import Op
from hangdoctor.report.causes import root_cause
from hangdoctor.report.diagnosis import diagnose
from tests.support.jobs import REPOSITORY, until
from tests.support.probed import PYTHONS, Probed
from tests.support.sampling import all_asleep, sampled_until, settled

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

WORKERS = """
    import multiprocessing
    context = multiprocessing.get_context("fork")
    usual, other = context.Lock(), context.Lock()

    def work(lock, oddity):
        if oddity == "thread":
            threading.Thread(target=time.sleep, args=(1000,), name="extra").start()
        ready("worker")
        while oddity == "running":
            pass
        if oddity == "call":
            time.sleep(1000)
        if oddity == "line":
            lock.acquire()
        with lock:
            pass

    with usual, other:
        for oddity in ["first", *["plain"] * 4, *os.environ["ODDITIES"].split()]:
            context.Process(target=work, args=(other if oddity == "lock" else usual, oddity), name=oddity).start()
        hang()
"""


@pytest.fixture
def probed(jobs):
    return Probed(jobs)


@pytest.fixture
def dumped(monkeypatch):
    """The pids that py-spy is run on."""
    pids, dump = [], pyspy.dump
    monkeypatch.setattr(pyspy, "dump", lambda pid, *rest: pids.append(pid) or dump(pid, *rest))
    return pids


def start_workers(probed, oddities, python=sys.executable):
    probed.start(WORKERS, python, env={"ODDITIES": oddities})
    probed.jobs.ready("worker", 5 + len(oddities.split()))
    probed.jobs.ready()


def lines(frames):
    return [
        (frame.function, frame.file, frame.line) for frame in frames if frame.line and not is_probe_file(frame.file)
    ]


@pytest.mark.parametrize("python", PYTHONS)
def test_each_odd_worker_among_many_is_read_as_it_stands(probed, dumped, python):
    start_workers(probed, "line lock thread call", python)
    settled(probed)
    dumped.clear()

    graph = settled(probed)

    assert not dumped
    threads = {process.name: graph.index.threads(process) for process in graph.snapshot.processes}
    usual = threads["first"][0]
    stands = {name: (own[0].frames[0].source, own[0].op, own[0].resource.id) for name, own in threads.items()}
    assert usual.op is Op.LOCK and usual.resource.id
    assert stands["plain"] == stands["thread"] == stands["first"]
    assert stands["line"] == ("lock.acquire()", Op.LOCK, usual.resource.id)
    assert stands["lock"][2] not in (None, usual.resource.id)
    assert stands["call"][:2] == ("time.sleep(1000)", Op.SLEEP)
    assert [node.thread.name for node in threads["thread"]] == ["MainThread", "extra"]
    assert all(frame.line for node in graph.index.live for frame in node.thread.frames)
    for process in graph.snapshot.processes:
        seen = {thread.ident: (thread.name, lines(thread.frames)) for thread in process.threads}
        of_the_job = (thread for thread in pyspy.dump(process.pid) if lines(thread.frames))
        assert seen == {thread.ident: (thread.name, lines(thread.frames)) for thread in of_the_job}


def test_a_worker_that_runs_is_left_to_py_spy(probed, dumped):
    start_workers(probed, "plain plain plain running")
    runner = probed.named("running").pid

    def only_the_runner_is_dumped(_):
        pids, dumped[:] = set(dumped), []
        return pids == {runner}

    graph = sampled_until(probed, only_the_runner_is_dumped)

    (node,) = [node for node in graph.index.live if node.process.pid == runner]
    assert node.op is Op.RUNNING and node.frames[0].function == "work"


def test_a_thread_that_the_kernel_does_not_show_leaves_its_process_to_py_spy(probed, dumped, monkeypatch):
    start_workers(probed, "plain plain plain thread")
    pid, robust_list = probed.named("thread").pid, libc.robust_list
    (extra,) = set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}
    monkeypatch.setattr(libc, "robust_list", lambda tid: 0 if tid == extra else robust_list(tid))

    graph = settled(probed)

    assert pid in dumped
    assert [node.thread.name for node in graph.index.live if node.thread.tid == extra] == ["extra"]


def test_a_python_without_a_layout_is_left_to_py_spy(probed, dumped, monkeypatch):
    start_workers(probed, "plain plain plain line")
    monkeypatch.setattr(process_reader, "LAYOUTS", {})

    graph = settled(probed)

    assert set(dumped) == {process.pid for process in graph.snapshot.processes}
    (odd,) = [node for node in graph.index.live if node.process.name == "line"]
    assert odd.frames[0].source == "lock.acquire()"


@pytest.mark.parametrize("python", PYTHONS)
def test_what_is_taken_from_siblings_is_what_each_worker_has_itself(probed, monkeypatch, python):
    start_workers(probed, "plain line lock thread call plain", python)
    hits, holds = [], Memory.holds
    monkeypatch.setattr(Memory, "holds", lambda *arguments: hits.append(holds(*arguments)) or hits[-1])
    shared = settled(probed).snapshot
    monkeypatch.setattr(process_reader, "Heap", lambda memory, layout, siblings: Heap(memory, layout))

    alone = settled(probed).snapshot

    def contents(snapshot):
        return [(p.fork, p.semaphores, [(t.name, t.frames, t.reach) for t in p.threads]) for p in snapshot.processes]

    assert any(hits) and contents(shared) == contents(alone)


MOVES_ON = """
    import multiprocessing
    context = multiprocessing.get_context("fork")

    def work():
        locks = [threading.Lock(), threading.Lock()]
        for lock in locks:
            lock.acquire()
        signal.signal(signal.SIGUSR1, lambda *_: locks[0].release())
        for lock in locks:
            ready("first" if lock is locks[0] else "second")
            lock.acquire()

    for _ in range(9):
        context.Process(target=work).start()
    hang()
"""


def test_only_a_worker_that_has_woken_is_read_again_even_if_it_is_back_at_its_line(probed, monkeypatch):
    probed.start(MOVES_ON)
    pid = probed.jobs.ready("first", 9)[0]
    settled(probed)
    read, resting_stacks = [], process_reader.resting_stacks
    monkeypatch.setattr(
        process_reader, "resting_stacks", lambda view, *rest: read.append(view.pid) or resting_stacks(view, *rest)
    )
    collector = Collector(lambda: [probed.job.pid], probed.channel, [], str(probed.jobs.folder))

    def waits():
        nodes = WaitGraph(collector.sample()).index.live
        return {node.process.pid: (node.frames[0].line, node.op, node.resource.id) for node in nodes if node.frames}

    before = waits()
    read.clear()
    assert waits() == before and not read
    os.kill(pid, signal.SIGUSR1)
    probed.jobs.ready("second")
    after = until(lambda: (now := waits()).get(pid, ())[:2] == before[pid][:2] and now)

    assert set(read) == {pid}
    assert [other for other in before if after[other] != before[other]] == [pid]


def test_siblings_with_different_strings_at_one_address_each_get_their_own(jobs):
    jobs.python("""
        import ctypes, pathlib
        word = "-".join(["lock", "a"])
        pathlib.Path("address").write_text(str(id(word)))
        if os.fork():
            # As if it had been freed, and another made in its place.
            ctypes.memmove(id(word) + sys.getsizeof(word) - 2, b"b", 1)
        hang()
    """)
    first, second = jobs.ready(count=2)
    address, siblings, found = int((jobs.folder / "address").read_text()), Siblings(), []
    decoded = []

    def read(heap, address):
        decoded.append(heap.string(address))
        return decoded[-1]

    for pid in (first, first, first, second, second, first):
        with closing(Memory(pid)) as memory:
            heap = Heap(memory, LAYOUTS[memory.python_version(), memory.architecture], siblings)
            found.append(heap.shared(read, address))

    one, other = found[0], found[3]
    assert {one, other} == {"lock-a", "lock-b"} and found == [one, one, one, other, other, one]
    assert decoded == [one, one, other, one]


@pytest.mark.parametrize("kind", ["lock", "events", "queues", "pool", "ring"])
def test_a_deadlock_among_many_threads_is_proven_and_told_briefly(probed, kind):
    program = (REPOSITORY / "benchmarks/programs/many_threads.py").read_text()
    job = probed.start(f"import sys; sys.argv[1:] = {kind!r}, 120\n{program}", prelude="")

    graph = sampled_until(
        probed, lambda graph: "onset" in job.out and len(graph.index.live) > 120 and all_asleep(graph)
    )

    report = diagnose(graph.snapshot)
    assert [(finding.rule, finding.confidence) for finding in report.findings] == [("lock-cycle", "proven")]
    assert len(report.findings[0].chain) <= 7 and len(report.stacks) <= 3


RELAY = """
    import queue
    done = queue.Queue()

    def relay(inbox, outbox):
        outbox.put(inbox.get())

    def monitor(inbox):
        while True:
            time.sleep(1000)
            inbox.put(1)

    inboxes = [queue.Queue() for _ in range(40)]
    for inbox in inboxes:
        outbox = done if inbox is inboxes[30] else queue.Queue()
        threading.Thread(target=relay, args=(inbox, outbox), daemon=True).start()
    threading.Thread(target=monitor, args=(inboxes[int(os.environ["WOKEN"])],), daemon=True).start()
    ready()
    done.get()
"""


@pytest.mark.parametrize(("woken", "is_proven"), [(30, False), (31, True)])
def test_one_of_a_crowd_that_a_monitor_may_wake_blocks_a_proof_only_if_it_can_end_the_wait(probed, woken, is_proven):
    probed.start(RELAY, env={"WOKEN": woken})

    graph = settled(probed)

    cause = root_cause(graph)
    assert (graph.mains[0] in graph.deadlocked, bool(cause and cause.confidence == "proven")) == (is_proven, is_proven)
    # The monitor, and the one that it may wake.
    assert sum(node.thread.reach is not None for node in graph.index.live) == 2


def test_a_glance_at_many_sleeping_workers_needs_py_spy_for_none_of_them(jobs, monkeypatch):
    job = jobs.python("""
        import multiprocessing
        def rest():
            threading.Thread(target=time.sleep, args=(500,)).start()
            hang()
        for _ in range(12):
            multiprocessing.get_context("fork").Process(target=rest).start()
    """)
    workers = jobs.ready(count=12)
    monkeypatch.setenv("HANGDOCTOR_PY_SPY", "false")

    def lines():
        found = Collector(lambda: [job.pid], None, [], "").glance().processes
        return {one.pid: [frame.function for frame in one.threads[0].frames[:2]] for one in found if one.pid != job.pid}

    until(lambda: lines() == {pid: ["hang", "rest"] for pid in workers})
