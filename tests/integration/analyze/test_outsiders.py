"""Waits that look closed, and that someone outside the wait chain ends."""

import json
from multiprocessing.connection import Listener

import pytest


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_connection_to_another_program_is_never_a_deadlock(jobs, family):
    with Listener(("127.0.0.1", 0) if family == "AF_INET" else None, family) as listener:
        code = f"from multiprocessing.connection import Client\nClient({listener.address!r}).recv()"
        run = jobs.supervise(code, "--stall-timeout", "4", "--on-hang", "kill")
        with listener.accept():
            assert run.finish() == 124

    finding = jobs.report()["findings"][0]
    assert (finding["rule"], finding["confidence"]) == ("blocked-io", "likely")


def test_a_parked_main_thread_is_no_deadlock_while_a_child_works(jobs):
    job = jobs.python("""
        if os.fork() == 0:
            ready()
            while True:
                sum(range(100_000))
        threading.Event().wait()
    """)
    jobs.ready()

    run = jobs.hangdoctor("attach", job.pid, "--format", "json")

    assert (run.finish(), json.loads(run.out)["verdict"]) == (0, "unknown")


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(("make", "wait", "end"), [("Queue", "get()", "put(1)"), ("Event", "wait()", "set()")])
def test_a_watched_worker_that_waits_for_its_parent_is_left_alone(jobs, method, make, wait, end):
    job = jobs.python(f"""
        import multiprocessing, hangdoctor
        def work(shared):
            with hangdoctor.watch(on_hang="kill", stall_timeout=1, busy_timeout="1h"):
                ready()
                shared.{wait}
        def control():
            # It is reported only after more samples than a proof of the other would take.
            with hangdoctor.watch(on_hang="kill", stall_timeout=6):
                while True: time.sleep(0.2)
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            shared = context.{make}()
            worker, clock = context.Process(target=work, args=(shared,)), context.Process(target=control)
            worker.start(); clock.start(); clock.join()
            shared.{end}
            worker.join()
            sys.exit(worker.exitcode != 0)
    """)

    assert job.finish() == 0, job.err
