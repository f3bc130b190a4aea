"""Whatever goes wrong, the job is not harmed or left stopped, and no saved file is half-written."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from hangdoctor.monitor import teardown
from tests.support.jobs import HANGDOCTOR, alive, until

KILL = ("--stall-timeout", "1", "--grace", "0.2", "--on-hang", "kill")


def patched(jobs, patch, *arguments):
    """Start hangdoctor with some of its own code replaced."""
    return jobs.start(sys.executable, "-c", f"{patch}\nfrom hangdoctor.cli import main; main()", "run", *arguments)


def fake_py_spy(jobs, body):
    path = jobs.folder / "py-spy"
    version = '[ "$1" = --version ] && exec echo py-spy 0'
    path.write_text(f"#!/bin/sh\n{version}\n: > {jobs.folder}/spy.$$.pid\n{body}\n")
    path.chmod(0o700)
    return {"HANGDOCTOR_PY_SPY": path, "TMPDIR": jobs.folder.parent}


def saved_json(folder):
    return [json.loads(path.read_text()) for path in folder.rglob("*.json")]


def test_hangdoctor_killed_in_mid_snapshot_leaves_the_job_running(jobs):
    real = shutil.which("py-spy", path=Path(sys.executable).parent)
    environment = fake_py_spy(jobs, f'while [ ! -e {jobs.folder}/go ]; do sleep 0.02; done; exec {real} "$@"')
    run = jobs.supervise("ready(); sys.stdin.read(); print('whole')", env=environment)
    [job] = jobs.ready()
    jobs.ready("spy")
    jobs.touch("go")
    run.kill()
    until(lambda: [process.pid for process in jobs.living()] == [job])
    assert psutil.Process(job).status() != psutil.STATUS_STOPPED
    run.stdin.close()
    until(lambda: run.out == "whole\n")
    assert all("format" in saved for saved in saved_json(jobs.folder))


@pytest.mark.parametrize("body", ["exec sleep 600", "echo garbage; exit 1"], ids=["hangs", "fails"])
def test_a_broken_py_spy_costs_only_evidence(jobs, body):
    run = jobs.supervise("hang()", *KILL, env=fake_py_spy(jobs, body))
    assert (run.finish(), jobs.report()["verdict"], jobs.living()) == (124, "hang", [])
    assert jobs.ready("spy")


def test_a_hanging_py_spy_does_not_hold_up_the_jobs_end(jobs):
    run = jobs.supervise("sys.stdin.read(); sys.exit(7)", env=fake_py_spy(jobs, "exec sleep 600"))
    jobs.ready("spy")
    run.stdin.close()
    assert (run.finish(), jobs.living()) == (7, [])


def test_a_full_disk_costs_a_warning_and_keeps_the_earlier_report_whole(jobs):
    (jobs.folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=16k none disk"
    if jobs.start("sh", "-c", f"unshare --mount {mount}").finish():
        pytest.skip("needs the right to mount")
    fill = "echo '{}' > disk/report.json; cat /dev/zero > disk/filler 2> /dev/null"
    shell = f'{mount}; {fill}; "$@"; status=$?; cp -r disk after; exit $status'
    command = [*HANGDOCTOR, "run", *KILL, "--report-dir", "disk", jobs.script("hang()")]
    run = jobs.start("unshare", "--mount", "sh", "-c", shell, "-", *command, env={"TMPDIR": jobs.folder / "disk"})
    assert (run.finish(), run.err.count("No space left on device"), "Traceback" in run.err) == (124, 1, False)
    assert sorted(path.name for path in (jobs.folder / "after").rglob("*") if path.is_file()) == [
        "filler",
        "report.json",
    ]
    assert saved_json(jobs.folder / "after") == [{}]


def test_a_removed_report_directory_is_made_again(jobs):
    run = jobs.supervise("work_until()")
    until(lambda: list(jobs.folder.glob("reports/*/blackbox.json")))
    (jobs.folder / "reports").rename(jobs.folder / "removed")
    jobs.touch()
    assert (run.finish(), run.err, jobs.report()["verdict"]) == (0, "", "ok")


def test_an_unusable_report_directory_costs_one_warning(jobs):
    jobs.touch("reports")
    run = jobs.supervise("sys.exit(3)")
    assert (run.finish(), run.err.count("\n")) == (3, 1)
    assert "cannot save the report in reports" in run.err


def test_teardown_spares_a_process_that_reuses_a_pid(jobs):
    if jobs.start("sh", "-c", "unshare --pid --fork --mount-proc true").finish():
        pytest.skip("needs the right to make a pid namespace")
    # In a namespace of its own, the test can choose the next pid.
    program = jobs.script("""
        from hangdoctor.monitor.teardown import tear_down
        stubborn = subprocess.Popen("trap '' TERM; echo; exec sleep 600", shell=True, stdout=subprocess.PIPE)
        stubborn.stdout.readline()
        heirs = []
        def reuse():
            stubborn.kill(); stubborn.wait()
            time.sleep(0.03)  # Start times count in ticks of 10 ms, and no real pid comes round within one.
            with open("/proc/sys/kernel/ns_last_pid", "w") as last: last.write(str(stubborn.pid - 1))
            heirs.append(subprocess.Popen(["sleep", "600"]))
            return True
        tear_down(lambda: [] if heirs else [stubborn.pid], 5, hurried=reuse)
        print(heirs[0].pid == stubborn.pid, heirs[0].poll())
    """)
    run = jobs.start("unshare", "--pid", "--fork", "--mount-proc", sys.executable, program)
    assert (run.finish(), run.out) == (0, "True None\n")


@pytest.mark.parametrize(
    "code",
    [
        "for _ in range(2000): threading.Thread(target=threading.Event().wait, daemon=True).start()\nhang()",
        "sys.setrecursionlimit(20_000)\ndef down(n): down(n - 1) if n else hang()\ndown(10_000)",
    ],
    ids=["2,000 threads", "10,000 frames"],
)
def test_an_outsized_job_gets_a_short_report(jobs, code):
    run = jobs.supervise(code, *KILL)
    assert (run.finish(), jobs.report()["verdict"], jobs.living()) == (124, "hang", [])
    assert "warning" not in run.err
    assert len(run.err.splitlines()) < 60


def test_hundreds_of_short_lived_children_a_second_leave_nothing_behind(jobs):
    code = """
        for count in range(300):
            if (child := os.fork()) == 0: os.fork(); os._exit(0)
            os.waitpid(child, 0); print(count, flush=True)
        ready(); work_until()
    """
    run = jobs.supervise(code, "--on-hang", "kill")
    jobs.ready()
    until(lambda: all(alive(child.pid) for child in psutil.Process(run.pid).children()))
    assert psutil.Process(run.pid).num_fds() < 50
    jobs.touch()
    assert (run.finish(), run.err, jobs.report()["verdict"]) == (0, "", "ok")


@pytest.mark.parametrize(
    "module, name",
    [
        ("collect.probe_reader.channel", "Channel.create"),
        ("monitor.watchdog", "Watchdog"),
        ("monitor.watchdog", "Watchdog.final"),
        ("run.supervisor", "Supervisor._next"),
        ("report.diagnosis", "diagnose"),
        ("render.json", "render"),
    ],
)
def test_a_bug_in_hangdoctor_costs_a_warning_and_never_the_job(jobs, module, name):
    patch = f"import hangdoctor.{module} as module; module.{name} = lambda *_, **__: 1 / 0"
    run = patched(jobs, patch, "--report-dir", "reports", "--", "sh", "-c", "echo whole; exit 7")
    assert (run.finish(), run.out, run.err.count("\n")) == (7, "whole\n", 1)
    assert "warning" in run.err and "ZeroDivisionError" in run.err


def test_max_time_needs_neither_the_watchdog_nor_the_renderer(jobs):
    patch = """import hangdoctor.monitor.watchdog as w, hangdoctor.render.terminal as t
w.Watchdog.tick = w.Watchdog.at_time_limit = t.print_report = lambda *_, **__: 1 / 0"""
    run = patched(jobs, patch, "--report-dir", "reports", "--max-time", "2", "--", "sleep", "600")
    assert (run.finish(), jobs.report()["verdict"], jobs.living()) == (124, "timeout", [])
    assert jobs.report()["headline"] in run.err


def test_max_time_holds_even_when_the_supervisor_cannot_load(jobs):
    patch = "import sys; sys.modules['msgspec'] = None"
    run = patched(jobs, patch, "--max-time", "2", "--", "sh", "-c", "sleep 600 & wait")
    assert (run.finish(), jobs.living()) == (124, [])
    assert "unwatched" in run.err


@pytest.mark.parametrize("allowed", range(4))
def test_at_the_limit_on_threads_the_job_keeps_its_status_and_gets_no_traceback(jobs, allowed):
    patch = f"""import threading
start, turns = threading.Thread.start, iter(range({allowed}))
def start_or_fail(thread):
    if next(turns, None) is None: raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = start_or_fail"""
    run = patched(jobs, patch, "--", sys.executable, jobs.script("sys.stdin.read(); sys.exit(7)"))
    until(lambda: "warning" in run.err)
    run.stdin.close()
    assert (run.finish(), "Traceback" in run.err) == (7, False)


def test_the_portable_host_passes_signals_on_and_ends_an_orphan_that_it_has_seen(jobs):
    patch = "import hangdoctor.run.launch as l, hangdoctor.host.portable as p; l.new_job = p.PortableJob"
    job = jobs.script("""
        os.fork() or (signal.signal(signal.SIGTERM, signal.SIG_IGN), hang())
        sys.stdin.read()
    """)
    run = patched(jobs, patch, "--ci", "--on-hang", "report", "--stall-timeout", "1", "--grace", "0.2", job)
    until(lambda: "Ctrl-C ends all 2 processes" in run.err)
    run.terminate()
    assert (run.finish(), jobs.living()) == (143, [])


def test_members_are_the_roots_and_their_descendants(jobs):
    run = jobs.python("os.fork(); hang()")
    jobs.start("sleep", "600")
    pids = jobs.ready(count=2)
    assert sorted(process.pid for process in teardown.members(lambda: [run.pid])) == pids
