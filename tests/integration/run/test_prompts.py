"""A job that stands in a debugger is no hang, under `run`, `watch()` and `attach` alike."""

import json
import os

import pytest

from tests.support.jobs import until

KILL = ("--stall-timeout", "1", "--grace", "0.2", "--on-hang", "kill")
# Stands in for the debugger of PyCharm and VS Code. With no timeout, this wait would otherwise be a proven deadlock.
PYDEVD = "def do_wait_suspend(): hang()"
SUSPENDS = "import pydevd; pydevd.do_wait_suspend()"


@pytest.fixture(autouse=True)
def pydevd(jobs):
    jobs.script(PYDEVD, "pydevd.py")


def attach(jobs, pid):
    run = jobs.hangdoctor("attach", pid, "--format", "json", "--for", "4")
    return run.finish(), json.loads(run.out)


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("pydevd", "do_wait_suspend"),
        ("pydevd", "block_until_configuration_done"),
        ("pydevd", "wait_for_ready_to_run"),
        ("pydevd_comm", "start_server"),
    ],
)
def test_run_leaves_a_job_alone_that_stands_in_an_editors_debugger_or_waits_for_the_editor(jobs, module, function):
    jobs.script(f"def {function}(): hang()", f"{module}.py")
    run = jobs.supervise(f"import {module}; {module}.{function}()", *KILL)
    jobs.ready()

    def has_been_held():
        boxes = jobs.folder.glob("reports/*/blackbox.json")
        return any(json.loads(box.read_text())["watch"].get("state") == "held" for box in boxes)

    until(lambda: has_been_held() or run.poll() is not None)
    assert (run.poll(), run.err) == (None, "")


def test_under_ci_a_job_in_a_debugger_is_hung(jobs):
    run = jobs.supervise(SUSPENDS, "--ci", *KILL)

    assert (run.finish(), jobs.report()["verdict"]) == (124, "hang")


def test_watch_leaves_a_job_in_an_editors_debugger_alone_and_ends_it_for_a_later_hang(jobs):
    job = jobs.python("""
        import hangdoctor
        def do_wait_suspend(): threading.Event().wait(8)
        do_wait_suspend.__code__ = do_wait_suspend.__code__.replace(co_filename="/editor/pydevd.py")
        with hangdoctor.watch(stall_timeout=1, busy_timeout=3, on_hang="kill"):
            do_wait_suspend()
            print("resumed", flush=True)
            hang()
    """)

    assert (job.finish(), job.out) == (143, "resumed\n")


def test_attach_says_that_a_job_in_an_editors_debugger_waits_for_its_user(jobs):
    job = jobs.python(SUSPENDS)
    jobs.ready()

    status, report = attach(jobs, job.pid)

    assert (status, report["verdict"]) == (0, "unknown")
    assert "waiting for its user" in report["headline"]


@pytest.mark.parametrize(("make_stdin", "verdict"), [(os.openpty, "unknown"), (lambda: os.pipe()[::-1], "hang")])
def test_pdb_holds_a_job_only_at_a_terminal(jobs, make_stdin, verdict):
    keyboard, stdin = make_stdin()
    try:
        job = jobs.python("breakpoint()\nprint('resumed')", stdin=stdin)
        until(lambda: "(Pdb)" in job.out)

        _, report = attach(jobs, job.pid)
    finally:
        os.close(keyboard)
        os.close(stdin)

    assert report["verdict"] == verdict
