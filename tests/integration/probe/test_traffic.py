"""Queues, pipes, futures and pools, and the job's own marks and phases."""

import pytest

from hangdoctor.collect.probe_reader.channel import Phase
from tests.support.probed import PYTHONS, source


@pytest.mark.parametrize("python", PYTHONS)
def test_both_ends_of_a_queue_agree_on_its_identity(probed, python):
    main = probed.run(
        """
        import multiprocessing
        def produce(queues):
            for queue in queues * 3:
                queue.put(1)
        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            queues = [spawn.Queue(), spawn.SimpleQueue(), spawn.JoinableQueue()]
            child = spawn.Process(target=produce, args=(queues,), name="producer")
            child.start()
            for queue in queues * 3:
                queue.get()
            child.join()
        """,
        python=python,
    )

    made = [creation.resource for creation in main.creations]
    assert [creation.kind for creation in main.creations] == ["queue"] * 3
    assert all(resource.startswith("pipe:[") for resource in made)
    assert [(use.resource, use.action, source(use.frames)) for use in main.usages] == [
        (resource, "get", "queue.get()") for resource in made
    ]
    assert [(use.resource, use.action) for use in probed.named("producer").usages] == [(one, "put") for one in made]
    assert probed.total("items") == 9


def test_only_gets_that_deliver_are_items(probed):
    main = probed.run(
        """
        import contextlib, multiprocessing, queue
        work = queue.LifoQueue()
        work.put(1); work.put(2); work.get_nowait(); work.get()
        with contextlib.suppress(queue.Empty):
            work.get(timeout=0.01)
        near, far = multiprocessing.Pipe()
        near.send(1); far.recv()
        print(id(work))
        """
    )

    assert probed.total("items") == 3
    assert main.usages[0].resource == f"object:{probed.job.out.strip()}"
    assert [use.resource for use in main.usages[2:]] == [made.resource for made in main.creations[1:]]
    assert main.usages[2].resource.startswith("socket:[")


def test_polling_a_manager_is_no_progress_but_its_queues_items_are(probed):
    probed.run(
        """
        import multiprocessing
        with multiprocessing.get_context("fork").Manager() as manager:
            flags, work = manager.dict(), manager.Queue()
            for _ in range(20):
                flags.get("done")
            work.put(1); work.get()
        """
    )

    assert probed.total("items") == 1


@pytest.mark.parametrize("python", PYTHONS)
def test_pools_count_results_and_keep_exceptions_that_nobody_asks_for(probed, python):
    main = probed.run(
        """
        import concurrent.futures, multiprocessing
        def invert(number): return 1 / number
        with concurrent.futures.ThreadPoolExecutor(1) as executor:
            for number in range(3):
                executor.submit(invert, number)
        pool = multiprocessing.get_context("fork").Pool(1)
        for number in range(4):
            pool.apply_async(invert, (number,))
        pool.close(); pool.join()
        """,
        python=python,
    )

    assert probed.total("items") == 2 + 3
    assert [(failure.scope, failure.type) for failure in main.failures] == [("task", "ZeroDivisionError")] * 2
    assert source(main.failures[0].frames).startswith("def invert")
    assert "in invert" in main.failures[1].message
    assert [creation.kind for creation in main.creations] == ["pool", "pool"]


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("when", ["working", "exiting"])
def test_item_that_a_feeder_loses_is_recorded_with_its_queue(probed, python, when):
    main = probed.run(
        f"""
        import multiprocessing, multiprocessing.util
        class Unsendable:
            def __reduce__(self):
                while {when == "exiting"} and not multiprocessing.util.is_exiting():
                    time.sleep(0.01)
                raise TypeError("cannot pickle")
        queue = multiprocessing.get_context("fork").Queue()
        queue.put(Unsendable())
        if {when == "working"}:
            queue.put(1); queue.get()
        """,
        python=python,
    )

    (failure,) = main.failures
    assert (failure.scope, failure.type, failure.resource) == ("feeder", "TypeError", main.creations[0].resource)


def test_only_what_the_user_makes_has_a_creation(probed):
    main = probed.run(
        """
        import multiprocessing
        fork = multiprocessing.get_context("fork")
        made = [fork.Event(), fork.Barrier(2), threading.BoundedSemaphore(), fork.Condition()]
        threading.Thread()
        print(*[f"object:{id(thing)}" for thing in made])
        """
    )

    assert [made.kind for made in main.creations] == ["event", "barrier", "semaphore", "condition"]
    assert [made.resource for made in main.creations] == probed.job.out.split()


def test_counts_are_kept_by_thread_and_a_forked_child_starts_from_zero(probed):
    probed.run(
        """
        mark = sys.modules["_hangdoctor_probe"].mark
        mark()
        thread = threading.Thread(target=lambda: (mark(), mark()))
        thread.start(); thread.join()
        child = os.fork()
        if not child:
            mark(); mark(); mark(); os._exit(0)
        os.wait()
        print(thread.native_id, child)
        """
    )

    tid, child = map(int, probed.job.out.split())
    marks = {
        pid: {tid: one.marks for tid, one in threads.items()} for pid, threads in probed.channel.read_counters().items()
    }
    assert marks == {probed.job.pid: {probed.job.pid: 1, tid: 2}, child: {child: 3}}


def test_phases_are_open_until_their_own_process_ends_them(probed):
    probed.start(
        """
        probe = sys.modules["_hangdoctor_probe"]
        outer, inner = probe.begin_phase("saving é", 90), probe.begin_phase("upload", 5)
        probe.end_phase(inner); probe.end_phase(inner)
        if not os.fork():
            probe.end_phase(outer); os._exit(0)
        os.wait()
        print(id(sys.modules), flush=True)
        hang()
        """
    )
    (pid,) = probed.jobs.ready()

    assert probed.channel.phases() == [Phase(pid, "saving é", 90.0)]
    assert probed.channel.counter_file(pid).modules_address == int(probed.job.out)


def test_late_installation_patches_what_is_imported_reaches_children_and_can_be_undone(probed):
    job = probed.jobs.python(
        f"""
        import queue
        from hangdoctor.probe import loader
        work, environment = queue.Queue(), dict(os.environ)
        (probe := loader.load()).connect({probed.channel.environment({})!r})
        work.put(1); work.get()
        subprocess.run([sys.executable, "-c", "import _hangdoctor_probe as probe; probe.mark()"], check=True)
        probe.disconnect()
        work.put(1); work.get()
        assert os.environ == environment
        """
    )

    assert job.finish() == 0, job.err
    assert (probed.total("items"), probed.total("marks")) == (1, 1)
