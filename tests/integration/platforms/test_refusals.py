"""Whole runs on machines that hide some of the evidence."""

import json
import os
import shutil
import sys

import pytest

from hangdoctor.collect.system import ptrace_access
from tests.support.jobs import HANGDOCTOR, PRELOADED, REPOSITORY

NO_PY_SPY = {"HANGDOCTOR_PY_SPY": shutil.which("false")}
MAIN = "from hangdoctor.cli import main; main()"
# What Yama's scope 2 does to hangdoctor. No test may change the kernel's own setting.
UNDER_YAMA = f"""
import re, sys
from hangdoctor.collect.system import ptrace_access as access
def refuse(event, arguments):
    if event == "open" and re.fullmatch(r"/proc/\\d+/(mem|task/\\d+/syscall)", str(arguments[0])):
        raise PermissionError(1, "Operation not permitted")
sys.addaudithook(refuse)
access.yama_scope, access._may_trace_anyone = lambda: 2, lambda: False
{MAIN}
"""
# The collector as it is on Windows and macOS.
THROUGH_PSUTIL = f"""
from hangdoctor.collect.system import backend as system, fallback as portable
vars(system).update({{name: getattr(portable, name) for name in system.__all__}})
{MAIN}
"""


def diagnosed(jobs, launcher, script, *flags):
    options = ("--stall-timeout", "3", "--on-hang", "kill", "--report-dir", "reports", *flags)
    job = jobs.start(sys.executable, "-c", launcher, "run", *options, "--", sys.executable, script, env=NO_PY_SPY)
    assert job.finish() == 124, job.err
    return jobs.report()


def blamed_lines(jobs, finding):
    places = finding["locations"][:3]
    return [(jobs.folder / place["file"]).read_text().splitlines()[place["line"] - 1] for place in places]


INHERITED_LOCK = """
    import multiprocessing
    cache_lock, taken = threading.Lock(), threading.Event()
    def refresh():
        with cache_lock:  # <- here
            taken.set()
            threading.Event().wait()
    def work():
        with cache_lock:
            pass
    threading.Thread(target=refresh, daemon=True).start()
    taken.wait()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
"""


@pytest.mark.parametrize(
    ("launcher", "gap"),
    [
        (MAIN, "py-spy failed"),
        (UNDER_YAMA, "sudo sysctl kernel.yama.ptrace_scope=1"),
        (THROUGH_PSUTIL, "py-spy failed"),
    ],
    ids=["no py-spy", "yama", "psutil"],
)
def test_a_lock_inherited_at_a_fork_is_named_with_its_line(jobs, launcher, gap):
    report = diagnosed(jobs, launcher, jobs.script(INHERITED_LOCK))

    cause = report["findings"][0]
    assert cause["rule"] == "fork-in-thread"
    assert any("# <- here" in line for line in blamed_lines(jobs, cause))
    assert any(gap in sentence for sentence in report["gaps"])
    (snapshot,) = jobs.folder.glob("reports/*/snapshot.json")
    threads = [thread for process in json.loads(snapshot.read_text())["processes"] for thread in process["threads"]]
    assert len(threads) == 3


@pytest.mark.parametrize("rule", ["pipe-full", "file-lock", "blocked-io", "process-stopped"])
def test_waits_in_the_kernel_are_told_without_their_system_calls(jobs, rule):
    shutil.copytree(REPOSITORY / "scenarios" / rule, jobs.folder, dirs_exist_ok=True)

    assert diagnosed(jobs, UNDER_YAMA, "hangs.py")["findings"][0]["rule"] == rule


def test_a_timed_wait_is_no_proof_without_its_system_call(jobs):
    script = jobs.script("lock = threading.Lock()\nlock.acquire()\nlock.acquire(timeout=5)\nthreading.Event().wait(4)")

    job = jobs.start(sys.executable, "-c", UNDER_YAMA, "run", "--on-hang", "kill", script, env=NO_PY_SPY)

    assert (job.finish(), job.err) == (0, "")


@pytest.mark.parametrize("make_stream", [os.pipe, os.openpty], ids=["pipe", "terminal"])
def test_a_job_whose_output_is_not_being_read_is_no_hang_without_its_system_call(jobs, make_stream):
    script = jobs.script("other = os.pipe()\nwhile True:\n    print('x' * 999, flush=True)")
    unread, stream = make_stream()
    flags = ("--stall-timeout", "1", "--max-time", "6", "--on-hang", "kill", "--report-dir", "reports")

    job = jobs.start(sys.executable, "-c", UNDER_YAMA, "run", *flags, script, env=NO_PY_SPY, stdout=stream)

    status = job.finish()
    os.close(unread)
    os.close(stream)
    assert (status, jobs.report()["verdict"]) == (124, "timeout")


def test_a_held_gil_is_named_although_the_process_cannot_answer(jobs):
    script = jobs.script("""
        import re
        def score():
            re.match(r"(a+)+$", "a" * 99 + "b")
        threading.Thread(target=score, name="scorer", daemon=True).start()
        while True:
            time.sleep(0.1)
    """)

    report = diagnosed(jobs, UNDER_YAMA, script, "--busy-timeout", "6")

    assert report["findings"][0]["rule"] == "gil-held"
    assert any("def score" in line for line in blamed_lines(jobs, report["findings"][0]))
    assert "the GIL is held" in report["gaps"][0]


def test_a_native_mutex_inherited_at_a_fork_is_named_although_its_waiter_keeps_the_gil(jobs):
    script = jobs.script("""
        import ctypes, multiprocessing
        mutex, taken = ctypes.create_string_buffer(64), threading.Event()
        def draw():
            ctypes.CDLL(None).pthread_mutex_lock(mutex); taken.set(); ctypes.CDLL(None).pause()  # <- here
        threading.Thread(target=draw, daemon=True).start()
        taken.wait()
        lock_with_gil = ctypes.PyDLL(None).pthread_mutex_lock
        child = multiprocessing.get_context("fork").Process(target=lock_with_gil, args=(mutex,))
        child.start()
        child.join()
    """)

    cause = diagnosed(jobs, UNDER_YAMA, script)["findings"][0]

    assert cause["rule"] == "fork-in-thread"
    assert any("# <- here" in line for line in blamed_lines(jobs, cause))


def test_a_slow_dataset_gets_its_line_without_py_spy(jobs):
    shutil.copytree(REPOSITORY / "scenarios/slow-dataset", jobs.folder, dirs_exist_ok=True)

    job = jobs.hangdoctor("run", "--report-dir", "reports", PRELOADED, "slow.py", env=NO_PY_SPY)

    assert job.finish() == 0, job.err
    (finding,) = [finding for finding in jobs.report()["findings"] if finding["rule"] == "slow-dataset"]
    assert any("# <- here" in line for line in blamed_lines(jobs, finding))


@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("setpriv"), reason="needs root, to be two users")
def test_attaching_to_another_users_job_says_how_to_be_let_in(jobs):
    jobs.python("ready(); os.setuid(65534); threading.Event().wait()")
    (pid,) = jobs.ready()
    unprivileged = ("setpriv", "--bounding-set", "-sys_ptrace", "--inh-caps", "-all")

    attach = jobs.start(*unprivileged, *HANGDOCTOR, "attach", pid, "--for", "1", "--format", "json")

    assert attach.finish() == 0, attach.err
    report = json.loads(attach.out)
    assert (report["verdict"], report["findings"]) == ("unknown", [])
    assert "another user's" in report["gaps"][0]
    assert f"hangdoctor attach {pid}" in report["gaps"][0]


@pytest.mark.parametrize(
    ("scope", "privileged", "needed"),
    [(0, False, False), (1, False, False), (2, False, True), (2, True, False), (3, True, True)],
)
def test_responders_are_summoned_by_yamas_scope(monkeypatch, scope, privileged, needed):
    monkeypatch.delenv("HANGDOCTOR_PY_SPY", raising=False)
    monkeypatch.setattr(ptrace_access, "yama_scope", lambda: scope)
    monkeypatch.setattr(ptrace_access, "_may_trace_anyone", lambda: privileged)

    assert ptrace_access.needs_responders() == needed


def test_check_tries_every_source_and_gives_a_remedy_for_each_that_fails(jobs):
    job = jobs.start(sys.executable, "-c", UNDER_YAMA, "check", env=NO_PY_SPY)

    assert job.finish() == 0, job.err
    lines = job.out.splitlines()
    failed = {line.split()[1]: lines[n + 1] for n, line in enumerate(lines) if line.split()[:1] == ["NO"]}
    assert set(failed) == {"py-spy", "system", "attach"}
    assert failed["py-spy"].endswith("sudo sysctl kernel.yama.ptrace_scope=1")
    assert failed["attach"].endswith("hangdoctor attach PID")
    assert not jobs.living()


def test_check_refuses_a_python_that_does_not_run(jobs):
    (jobs.folder / "python").symlink_to(shutil.which("false"))

    job = jobs.start(sys.executable, "-c", MAIN, "check", env={"PATH": jobs.folder, "VIRTUAL_ENV": jobs.folder})

    assert job.finish() == 125
    assert job.err.count("\n") == 1
    assert "did not run a small test program" in job.err
