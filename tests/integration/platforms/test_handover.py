"""Stacks and objects that a process hands over."""

import pytest

from hangdoctor.collect.stacks.in_process import request_stacks
from hangdoctor.collect.stacks.raw import MAX_FRAMES, Question
from tests.support.jobs import until
from tests.support.probed import PYTHONS


def handed_over(probed, function):
    """Return the handover, and a thread and a depth at which it stands in a function."""

    def attempt():
        for in_process_stacks in request_stacks(probed.channel, [probed.job.pid]).values():
            for thread in in_process_stacks.stacks:
                names = [frame.function.rpartition(".")[2] for frame in thread.frames]
                if function in names:
                    return in_process_stacks, thread, names.index(function)
        return None

    return until(attempt)


def described(probed, function, *expressions):
    def attempt():
        in_process_stacks, thread, depth = handed_over(probed, function)
        values = in_process_stacks.describe([Question(thread, depth, expression) for expression in expressions])
        return any(values) and values

    return until(attempt)


@pytest.mark.parametrize("python", PYTHONS)
def test_closures_globals_slots_and_items_are_described_by_the_table_of_fields(probed, jobs, python):
    code = """
        import multiprocessing, queue
        class Holder:
            __slots__ = ("queues",)
        class Mine(queue.Queue):
            pass
        shared = multiprocessing.Value("i")
        def outer():
            guard, holder = threading.RLock(), Holder()
            holder.queues = {"a": [None, Mine(3)]}
            holder.queues["a"][1].put("data")
            def inner(index=1):
                with guard:
                    print(threading.get_ident(), shared.get_lock()._semlock.handle, holder and "", flush=True)
                    hang()
            inner()
        outer()
    """
    job = probed.start(code, python)
    jobs.ready()

    guard, mine, lock, missing = described(
        probed, "inner", "guard", "holder.queues['a'][index]", "shared.get_lock()", "holder.nothing"
    )

    ident, handle = map(int, job.out.split())
    assert (guard.type, guard.fields) == ("_thread.RLock", {"owner": ident})
    assert (mine.type, mine.fields) == ("queue.Queue", {"maxsize": 3, "size": 1, "unfinished": 1})
    assert (lock.fields, missing) == ({"sem": handle}, None)


def test_none_of_the_jobs_code_is_run(probed, jobs):
    job = probed.start("""
        import queue
        def trap(*_):
            os.write(1, b"ran")
        class Meta(type):
            __getattr__ = __eq__ = __instancecheck__ = trap
            __hash__ = type.__hash__
        class Trap(metaclass=Meta):
            __getattribute__ = __getitem__ = __len__ = __iter__ = __repr__ = __eq__ = __bool__ = trap
            lock = __class__ = __dict__ = property(trap)
        class Items(list):
            __getitem__ = __len__ = __iter__ = trap
        def stuck(thing, items, jobs):
            hang()
        jobs = queue.Queue()
        jobs.queue = Items([1, 2])
        stuck(Trap(), Items([jobs]), jobs)
    """)
    jobs.ready()

    *_, first = described(probed, "stuck", "thing", "thing.lock", "thing.other", "thing[0]", "items[thing]", "items[0]")

    assert (first.fields["size"], job.out) == (2, "")


@pytest.mark.parametrize("python", PYTHONS)
def test_an_object_that_was_looked_at_is_freed_when_the_job_deletes_it(probed, jobs, python):
    code = """
        import weakref
        def train():
            batch = threading.Event()
            reference = weakref.ref(batch)
            ready(); sys.stdin.readline()
            del batch
            assert reference() is None
        train()
    """
    job = probed.start(code, python)
    jobs.ready()
    described(probed, "train", "batch")

    job.stdin.close()

    assert job.finish() == 0, job.err


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("hook", ["settrace", "setprofile"])
def test_a_frame_that_a_debugger_has_paused_keeps_its_variables(probed, jobs, python, hook):
    code = f"""
        def paused(frame, event, argument):
            if event == "call" and frame.f_code.co_name == "train":
                ready(); sys.stdin.readline()
        def train(rate):
            assert rate == 3
        sys.{hook}(paused)
        train(3)
    """
    job = probed.start(code, python)
    jobs.ready()
    described(probed, "train", "rate", "sys")

    job.stdin.close()

    assert job.finish() == 0, job.err


def test_a_thread_that_has_moved_on_is_not_described(probed, jobs):
    job = probed.start("""
        def step(lock):
            ready(); sys.stdin.readline()
            hang("later")
        step(threading.Lock())
    """)
    jobs.ready()
    in_process_stacks, thread, depth = handed_over(probed, "step")
    job.stdin.close()
    jobs.ready("later")

    assert in_process_stacks.describe([Question(thread, depth, "lock")]) == [None]


def test_a_deep_stack_keeps_both_ends(probed, jobs):
    probed.start("""
        sys.setrecursionlimit(20_000)
        def down(depth):
            return down(depth - 1) if depth else hang()
        down(10_000)
    """)
    jobs.ready()

    _, thread, depth = handed_over(probed, "<module>")

    assert depth + 1 == len(thread.frames) == MAX_FRAMES
    assert "hang" in [frame.function for frame in thread.frames[:3]]


@pytest.mark.parametrize("python", PYTHONS)
def test_suspended_asyncio_tasks_come_with_their_variables(probed, python):
    code = """
        import asyncio
        async def consume(inbox):
            await inbox.get()
        async def main():
            await asyncio.gather(consume(asyncio.Queue()))
        asyncio.run(main())
    """
    probed.start(code, python)

    (inbox,) = described(probed, "consume", "inbox")

    assert inbox.type == "asyncio.queues.Queue"
