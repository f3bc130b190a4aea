"""What hangdoctor does about a hang, a recovery and a signal."""

import json
import os
import signal
import uuid
from pathlib import Path

import pytest

from hangdoctor import store
from hangdoctor.monitor import reporter
from hangdoctor.monitor.console import Console
from hangdoctor.settings import Settings
from tests.support.jobs import HANGDOCTOR, PRELUDE, alive, until

QUICK = ("--stall-timeout", "1", "--grace", "0.2")
KILL = (*QUICK, "--on-hang", "kill")
# Waiting for input can never be proved a deadlock, so only the timeout calls it a hang.
WAITS = "ready(); sys.stdin.readline()"
WAITS_LINE = f"train.py:{PRELUDE.count(chr(10)) + 1}"
FREEZER = Path("/sys/fs/cgroup/freezer")


def stall_is_recorded(folder):
    return any(b'"processes"' in path.read_bytes() for path in folder.glob("*/blackbox.json"))


def test_by_default_a_hang_is_reported_once_and_so_is_the_recovery(jobs):
    run = jobs.supervise(f"{WAITS}; work_until()", *QUICK)
    until(lambda: "still running" in run.err)
    assert (jobs.report()["verdict"], alive(*jobs.ready())) == ("hang", True)

    run.stdin.close()
    until(lambda: "has recovered" in run.err)
    assert jobs.report()["verdict"] == "ok"

    jobs.touch()
    assert (run.finish(), run.err.count("still running"), jobs.report()["exit_status"]) == (0, 1, 0)
    [kept] = jobs.folder.glob("reports/*/recovered/report.json")
    assert json.loads(kept.read_text())["verdict"] == "hang"


def test_kill_ends_every_descendant_and_spares_an_inherited_child(jobs):
    job = jobs.script("""
        signal.signal(signal.SIGTERM, lambda *_: (ready("asked"), os.fork() or hang("late")))
        if os.fork() == 0: os.setsid(); os.fork() and os._exit(0); hang()
        hang()
    """)
    shell = 'sleep 600 & : > elder.$!.pid; exec "$@"'
    run = jobs.start("sh", "-c", shell, "-", *HANGDOCTOR, "run", *KILL, "--grace", "1", job)
    assert run.finish() == 124
    assert jobs.ready("asked")
    assert [process.pid for process in jobs.living()] == jobs.ready("elder")
    assert store.load_snapshot(store.latest_run(jobs.folder)).watch.ended_by == "hangdoctor"


def test_ctrl_c_after_a_reported_hang_ends_a_job_that_ignores_it(jobs):
    run = jobs.supervise("signal.signal(signal.SIGINT, signal.SIG_IGN); os.fork(); hang()", *QUICK)
    until(lambda: "Ctrl-C ends all 2 processes" in run.err)
    os.killpg(run.pid, signal.SIGINT)
    assert (run.wait(60), jobs.living(), jobs.report()["verdict"]) == (-signal.SIGINT, [], "hang")
    assert run.err.endswith("ended 2 processes\n")


@pytest.mark.parametrize("number, to", [(signal.SIGINT, "group"), (signal.SIGTERM, "us"), (signal.SIGTERM, "job")])
def test_a_signal_during_a_stall_gets_the_report_on_it(jobs, number, to):
    run = jobs.supervise(WAITS)
    [job] = jobs.ready()
    until(lambda: stall_is_recorded(jobs.folder / "reports"))
    os.kill({"group": -run.pid, "us": run.pid, "job": job}[to], number)
    assert (run.finish(), jobs.report()["exit_status"]) == (128 + number, 128 + number)
    assert WAITS_LINE in run.err


def test_a_job_that_is_shutting_down_is_not_killed_for_stalling(jobs):
    code = "signal.signal(signal.SIGTERM, lambda *_: (threading.Event().wait(5), os._exit(42))); ready(); work_until()"
    run = jobs.supervise(code, *KILL, "--stall-timeout", "2")
    jobs.ready()
    run.terminate()
    assert run.finish() == 42


def test_a_frozen_survivor_is_named_with_the_way_to_thaw_it(jobs):
    group = FREEZER / f"hangdoctor-test-{uuid.uuid4().hex}"
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs the right to make a version 1 freezer cgroup")
    try:
        run = jobs.supervise("os.fork() or hang('child'); work_until(); os.wait()", *KILL)
        [child] = jobs.ready("child")
        (group / "cgroup.procs").write_text(str(child))
        (group / "freezer.state").write_text("FROZEN")
        jobs.touch()
        assert run.finish() == 124
        [survivor] = jobs.report()["survivors"]
        assert (survivor["pid"], str(child) in run.err) == (child, True)
        assert f"echo THAWED > {group}/freezer.state" in survivor["reason"]
    finally:
        (group / "freezer.state").write_text("THAWED")
        for pid in (group / "cgroup.procs").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
        until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


@pytest.mark.parametrize("code, stalled", [(WAITS, True), ("ready(); work_until()", False)])
def test_the_black_box_outlives_a_kill_from_outside(jobs, code, stalled):
    run = jobs.hangdoctor("run", jobs.script(code), env={"TMPDIR": jobs.folder.parent})
    jobs.ready()
    folder = jobs.folder / ".hangdoctor"
    until(lambda: stall_is_recorded(folder) if stalled else list(folder.glob("*/blackbox.json")))
    os.killpg(run.pid, signal.SIGKILL)
    run.finish()
    assert store.load_snapshot(store.latest_run(jobs.folder)).watch.ended_by == "outside"
    told = jobs.hangdoctor("report")
    assert told.finish() in (0, 1)
    assert "killed" in told.out
    assert not stalled or WAITS_LINE in told.out


def test_the_black_box_goes_after_a_healthy_run(jobs):
    run = jobs.hangdoctor("run", jobs.script("work_until()"))
    until(lambda: list(jobs.folder.glob(".hangdoctor/*/blackbox.json")))
    jobs.touch()
    assert (run.finish(), run.err, (jobs.folder / ".hangdoctor").exists()) == (0, "", False)


def test_notify_gets_the_report_as_data(jobs):
    notify = 'cp "$HANGDOCTOR_REPORT" sent.json; printf %s "$HANGDOCTOR_HEADLINE" > sent.txt; echo noise; exit 3'
    job = jobs.script("hang()", "$(touch planted).py")
    run = jobs.hangdoctor("run", *KILL, "--notify", notify, job)
    assert (run.finish(), run.out) == (124, "")
    assert json.loads((jobs.folder / "sent.json").read_text())["verdict"] == "hang"
    assert "$(touch planted)" in (jobs.folder / "sent.txt").read_text()
    assert not (jobs.folder / "planted").exists()
    assert "failed with status 3" in run.err


def test_notify_is_ended_at_its_deadline(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(reporter, "NOTIFY_S", 2)
    console = Console()
    telling = reporter.Reporter(Settings(notify=f"sleep 60 & echo $! > {tmp_path}/pid; wait"), console)
    telling.notify(reporter.Report(1, "hang", "stuck"))
    telling.wait()
    console.drain()
    assert "ended after 2 s" in capfd.readouterr().err
    until(lambda: not alive(int((tmp_path / "pid").read_text())), 10)


def test_ignored_advice_is_left_out(monkeypatch):
    from hangdoctor.model.base import FORMAT
    from hangdoctor.model.report import Finding
    from hangdoctor.model.snapshot import Snapshot

    advice = tuple(Finding(rule, "likely", "", advice=True) for rule in ("slow-dataset", "worker-respawn"))
    monkeypatch.setattr("hangdoctor.report.diagnosis.diagnose", lambda _: reporter.Report(1, "ok", "", advice))
    report = reporter.Reporter(Settings(ignore=("slow-dataset",)), Console()).diagnose(Snapshot(FORMAT, "run"))
    assert report.findings == advice[1:]
