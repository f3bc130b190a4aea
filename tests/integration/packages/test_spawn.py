"""Spawn is advised only with what it needs in this job."""

import json
import sys

import pytest

from hangdoctor.collect.cpython.evaluate import HeapDescriber
from hangdoctor.collect.cpython.heap import Heap
from hangdoctor.collect.cpython.layouts import LAYOUTS
from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.cpython.pickling import PickleCheck
from hangdoctor.source.cache import Sources
from tests.support.packages import Watched, install, is_at_rest
from tests.support.probed import PYTHONS

OBJECTS = """
    import argparse, array, collections, dataclasses, datetime, decimal, enum, functools, io, json, logging, mmap
    import operator, pathlib, pickle, queue, random, re, socket, sqlite3, types, typing, zipfile
    T = typing.TypeVar("T")
    class Holder(typing.Generic[T]):
        def __init__(self, part): self.part = part
    class Reopens(Holder):
        def __getstate__(self): return {}
    class Slotted:
        __slots__ = ("part",)
        def __init__(self, part): self.part = part
    @dataclasses.dataclass
    class Config:
        rate: float = 0.1
    def local_class():
        class Inner:
            def __len__(self): return 0
        return Inner()
    def local_function():
        def inner(): pass
        return inner
    lock = threading.Lock()
    objects = [
        1, 2.0, "a", b"b", None, [1, (2, {"a": {3}})], range(3), Config(), Holder, len, local_class, re.compile("a"),
        pathlib.Path("."), datetime.date.today(), decimal.Decimal(1), random.Random(0), io.BytesIO(), array.array("i"),
        collections.OrderedDict(a=1), collections.deque([1]), argparse.Namespace(a=1), types.SimpleNamespace(a=1),
        logging.getLogger("a"), enum.Enum("Split", "a").__class__, operator.itemgetter(1), functools.partial(len, "a"),
        Reopens(lock), Slotted(1), Holder(Holder([1])), Holder(1).__init__,
        lock, threading.RLock(), threading.Event(), queue.Queue(), queue.SimpleQueue(), lambda: 1, local_function(),
        local_class(), (n for n in "a"), open(__file__), open(__file__, "rb"), socket.socket(), os, mmap.mmap(-1, 1),
        sqlite3.connect(":memory:"), zipfile.ZipFile("a.zip", "w"), Slotted(lock), Holder([1, {"a": lock}]),
        functools.partial(len, lock), Holder(lock).__init__, collections.defaultdict(lambda: 0), memoryview(b""),
        types.SimpleNamespace(a=lock), threading.local(), [*range(500), lambda: 1], collections.deque([lock]),
        type(local_class()), lock.acquire,
    ]
    def pickles(thing):
        try:
            return bool(pickle.dumps(thing))
        except Exception:
            return False
    holders = [Holder(thing) for thing in objects]
    truths = [(id(holder), repr(holder.part), pickles(holder)) for holder in holders]
    print(json.dumps([id(sys.modules), truths]), flush=True)
    hang()
"""
FORKS = """
    import multiprocessing
    busy = threading.Lock()
    {top}
    def hold():
        with busy:
            held.set()
            threading.Event().wait()
    def work(*_):
        ready()
        with busy:
            {use}
    def main():
        global held, rate
        held = threading.Event()
        threading.Thread(target=hold, daemon=True).start()
        held.wait()
        {start}
    {guard}:
        main()
"""
START = 'child = multiprocessing.get_context("fork").Process(target=work, args=({},)); child.start(); child.join()'
REDEFINES_WORK = """if __name__ == "__main__":
        def work(_):
            ready()
            with busy: pass
    if __name__"""
FARM = {
    "farm/__init__.py": """
        import multiprocessing
        def each(function, items, {parameter}=None):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.map(function, items)
    """
}


@pytest.mark.parametrize("python", PYTHONS)
def test_what_is_read_from_outside_agrees_with_pickle(jobs, python):
    job = jobs.start(python, jobs.script(OBJECTS))
    jobs.ready()
    modules, truths = json.loads(job.out)
    memory, sources = Memory(job.pid), Sources()
    heap = Heap(memory, LAYOUTS[memory.python_version(), memory.architecture])
    objects = HeapDescriber(heap, sources, modules, {}, str(jobs.folder))

    checks = {text: (PickleCheck(objects, sources, in_context=False), address) for address, text, _ in truths}
    found = {text: not check.obstacles({"Data": address}) for text, (check, address) in checks.items()}

    memory.close()
    assert found == {text: pickles for _, text, pickles in truths}
    trusted = [text for text, (check, _) in checks.items() if not check.is_complete]
    assert len(trusted) < 5 and any("Reopens" in text for text in trusted)


def fixes_for(jobs, env=None, **changes):
    parts = {"top": "", "use": "pass", "start": START.format(1), "guard": 'if __name__ == "__main__"'} | changes
    (finding,) = Watched(jobs, FORKS.format(**parts), sys.executable, env).report(is_at_rest).findings
    assert finding.rule == "fork-in-thread"
    return finding.fixes


def test_spawn_comes_first_when_nothing_stands_in_its_way(jobs):
    first = fixes_for(jobs, top="SIZE = 3", use="print(SIZE)")[0]

    assert "the script has a main guard, and what they are given can be pickled" in first.text
    assert first.code == 'multiprocessing.get_context("spawn")  # in place of "fork"'


@pytest.mark.parametrize(
    ("changes", "need"),
    [
        ({"guard": REDEFINES_WORK}, "define work at the top of a module"),
        ({"guard": "if True"}, 'under `if __name__ == "__main__":`'),
        ({"start": START.format("[1, lambda: 2]")}, "define args[0][1] at the top of a module, since it is a lambda"),
        (
            {"start": START.format("open(__file__)")},
            "make args[0] in the worker, since it is of type _io.TextIOWrapper",
        ),
        ({"use": "print(rate)", "start": "rate = 2; " + START.format(1)}, "they would not have its value"),
        ({"top": "SEEN = {}", "use": "print(SEEN)", "start": "SEEN[1] = 2; " + START.format(1)}, "pass SEEN at"),
        ({"top": "done = multiprocessing.Value('i')", "use": "done.value += 1"}, "each would make its own"),
    ],
)
def test_spawn_comes_last_with_what_it_needs(jobs, changes, need):
    first, *_, last = fixes_for(jobs, **changes)

    assert "without fork" not in first.text
    assert need in last.text


@pytest.mark.parametrize(
    ("parameter", "code"),
    [
        ("mp_context", 'each(..., mp_context=multiprocessing.get_context("spawn"))'),
        ("start_method", 'each(..., start_method="spawn")'),
        ("chunks", 'multiprocessing.set_start_method("spawn")'),
    ],
)
def test_a_packages_pool_is_given_that_packages_argument(jobs, parameter, code):
    env = install(jobs, {name: text.format(parameter=parameter) for name, text in FARM.items()})

    assert fixes_for(jobs, env, top="import farm", start="farm.each(work, [1])")[0].code == code
