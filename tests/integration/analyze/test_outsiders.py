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
