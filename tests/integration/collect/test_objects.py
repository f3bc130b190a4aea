"""Reading real processes from outside, on every interpreter that is at hand."""

import dis
import sys
from contextlib import closing

import pytest

from hangdoctor.collect.collector import Collector
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import PYTHONS as PYTHON_LAYOUTS
from hangdoctor.collect.cpython.layouts import Lines
from hangdoctor.collect.cpython.lines import line_of
from hangdoctor.collect.cpython.memory import Memory, Unreadable
from hangdoctor.collect.stacks import pyspy
from hangdoctor.collect.stacks.raw import RawFrame, RawThread
from tests.support.jobs import REPOSITORY, until

PYTHONS = [sys.executable, *sorted(REPOSITORY.glob(".pythons/*/bin/python"))]
each_python = pytest.mark.parametrize("python", PYTHONS, ids=["own", *(path.parts[-3] for path in PYTHONS[1:])])

WAITERS = """
    import multiprocessing, queue, socket
    GLOBAL = threading.RLock()
    PASSWORD = "hunter2-in-memory"

    class Slotted:
        __slots__ = ("queues",)

    class Stage:
        def __init__(self):
            self.inner = Slotted()
            self.inner.queues = {"räw": [queue.Queue(), queue.Queue(3)]}

        def read(self, index, secret=PASSWORD[::-1]):
            self.inner.queues["räw"][index].get()

    def lock():
        with GLOBAL:
            pass

    def shared(semaphore):
        semaphore.acquire()

    def receive(client):
        client.recv(1)

    server = socket.create_server(("127.0.0.1", 0))
    GLOBAL.acquire()
    for target, arguments in [
        (Stage().read, [1]),
        (lock, []),
        (shared, [multiprocessing.get_context("fork").Semaphore(0)]),
        (receive, [socket.create_connection(server.getsockname())]),
    ]:
        threading.Thread(target=target, args=arguments, name=target.__name__).start()
    print(server.getsockname()[1], flush=True)
    ready()
    time.sleep(500)
"""


def sample_at_rest(jobs, python, code):
    job = jobs.start(python, jobs.script(code))
    jobs.ready()
    collector = Collector(lambda: [job.pid], None, [], "")

    def resting():
        snapshot = collector.sample()
        threads = [thread for thread in snapshot.processes[0].threads if thread.tid]
        return all(t.activity and not t.activity.wakeups and t.syscall for t in threads) and snapshot

    return job, until(resting)


@each_python
def test_waits_are_tied_to_their_objects(jobs, python):
    job, snapshot = sample_at_rest(jobs, python, WAITERS)

    process = snapshot.processes[0]
    threads = {thread.name: thread for thread in process.threads}
    own = {name: next(frame for frame in thread.frames if frame.user) for name, thread in threads.items()}
    assert own["read"].values["self.inner.queues['räw'][index]"].fields == {"maxsize": 3, "size": 0, "unfinished": 0}
    assert own["lock"].values["GLOBAL"].fields["owner"] == threads["MainThread"].ident
    assert own["shared"].values["semaphore"].fields["sem"] == threads["shared"].syscall.address
    assert threads["shared"].syscall.address in process.semaphores
    assert process.files[threads["receive"].syscall.fds[0]].peer_address == f"127.0.0.1:{job.out.strip()}"
    assert (threads["lock"].syscall.timed, threads["MainThread"].syscall.name) == (False, "sleep")
    assert 400 < threads["MainThread"].syscall.remaining_s <= 500
    assert "yromem" not in repr(snapshot)


@each_python
def test_suspended_tasks_are_found_where_the_layout_is_known(jobs, python):
    code = """
        import asyncio

        async def consume(todo):
            await todo.get()

        async def main():
            todo = asyncio.Queue(7)
            task = asyncio.ensure_future(consume(todo))
            ready()
            await task

        asyncio.run(main())
    """
    _, snapshot = sample_at_rest(jobs, python, code)

    process = snapshot.processes[0]
    tasks = {t.name: next(f for f in t.frames if f.user) for t in process.threads if t.runs_on}
    if process.python in ("3.9", "3.10"):
        assert tasks == {}
    else:
        assert {name: frame.source for name, frame in tasks.items()} == {
            "main": "await task",
            "consume": "await todo.get()",
        }
        assert tasks["consume"].values["todo"].fields["maxsize"] == 7


def test_a_stack_that_changes_while_it_is_read_is_read_again(monkeypatch):
    def stack(*functions):
        return [RawThread(1, 1, "MainThread", True, [RawFrame(function, "train.py", 1) for function in functions])]

    answers = iter([stack("step"), stack("step", "fit"), stack("step", "fit", "<module>"), stack("never asked")])
    monkeypatch.setattr(pyspy, "_dump", lambda *_: next(answers))

    assert pyspy.dump(1) == stack("step", "fit", "<module>")


def test_zombies_and_other_programs_are_data(jobs):
    code = """
        import psutil
        children = [subprocess.Popen(["sleep", "500"]), subprocess.Popen(["sh", "-c", "kill -SEGV $$"])]
        while psutil.Process(children[1].pid).status() != "zombie":
            time.sleep(0.01)
        hang()
    """
    _, snapshot = sample_at_rest(jobs, sys.executable, code)

    others = {(p.state, p.ending and p.ending.signal) for p in snapshot.processes[1:]}
    assert (others, snapshot.gaps) == ({("sleeping", None), ("zombie", "SIGSEGV")}, ())


@pytest.mark.parametrize("version", PYTHON_LAYOUTS)
def test_a_wrong_layout_gives_nothing_rather_than_something_wrong(jobs, version):
    job = jobs.python("""
        class Box: pass
        box = Box(); box.first, box.second = 123456, "text"
        print(id(box), flush=True)
        hang()
    """)
    jobs.ready()

    with closing(Memory(job.pid)) as memory:
        heap = Heap(memory, PYTHON_LAYOUTS[version])
        try:
            found = heap.string(heap.attribute(int(job.out), "second"))
        except Unreadable:
            found = None

    assert found == "text" if version == f"3.{sys.version_info.minor}" else found in ("text", None)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the line table's format is that of 3.11 and later")
def test_the_line_table_is_read_as_python_reads_it():
    code = Heap._instance_entries.__code__
    expected = {step.offset // 2: step.positions.lineno for step in dis.get_instructions(code) if step.positions.lineno}

    assert {at: line_of(Lines.LOCATIONS, code.co_linetable, code.co_firstlineno, at) for at in expected} == expected
