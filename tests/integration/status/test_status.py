"""`hangdoctor status` and the early notice, on real jobs."""

import json
import os
import pty
import select
import signal
import sys

import jsonschema
import psutil
import pytest

from hangdoctor.status.places import EVERYTHING, own_addresses
from hangdoctor.status.query import find_jobs
from tests.support.jobs import REPOSITORY, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems have no abstract sockets")

# Makes progress until there is a file `stall`, and then waits for a server, until that has gone.
WORKERS = """
    import hangdoctor, multiprocessing, socket
    def rest():
        threading.Event().wait()
    for _ in range(12):
        multiprocessing.get_context("fork").Process(target=rest, daemon=True).start()
    ready()
    while not os.path.exists("stall"):
        hangdoctor.progress(); time.sleep(0.01)
    link = socket.create_connection(("127.0.0.1", int(open("port").read())))
    try:
        link.recv(1)
    except ConnectionError:
        pass
"""


@pytest.fixture
def server(jobs):
    listen = "import signal, socket; it = socket.create_server(('127.0.0.1', 0))"
    server = jobs.start(sys.executable, "-uc", f"{listen}; print(it.getsockname()[1]); signal.pause()")
    server.port = int(until(lambda: server.out))
    (jobs.folder / "port").write_text(str(server.port))
    return server


def status(jobs, *arguments, **options):
    run = jobs.hangdoctor("status", "--format", "json", *arguments, **options)
    assert run.finish() == 0, run.err
    jsonschema.validate(json.loads(run.out), json.loads((REPOSITORY / "docs/status.schema.json").read_text()))
    return json.loads(run.out)["jobs"]


def once(pid, condition):
    """Return a job as soon as it meets a condition."""
    return until(lambda: next((job for job in find_jobs(pid) if condition(job)), None))


def test_a_job_is_followed_from_its_progress_through_a_stall_to_its_end(jobs, server):
    run = jobs.supervise(WORKERS, "--notice-after", "2", "--stall-timeout", "10m", "--on-hang", "kill")
    (pid,) = jobs.ready()
    job = once(pid, lambda job: job.rate and len(job.positions) == 2)
    worker = job.positions[1].pids[0]

    # Another terminal has another folder and other variables.
    listed = status(jobs, cwd="/", env={"TMPDIR": "/var/tmp", "XDG_RUNTIME_DIR": "/run"})
    (own,) = (one for one in listed if one["pid"] == pid)
    assert (own["state"], own["rate"]["unit"], own["positions"]) == ("progressing", "mark", [])
    assert [(one.count, one.location.function) for one in job.positions] == [(1, "<module>"), (12, "rest")]
    assert psutil.Process(run.pid).net_connections("inet") == []

    jobs.touch("stall")
    until(lambda: "hangdoctor status" in run.err)
    how_long, where, why = run.err.strip().splitlines()
    assert "train.py is waiting (no progress for" in how_long
    assert "the end of the job are due in 10 min" in how_long
    assert f"127.0.0.1:{server.port} at train.py:17  link.recv(1)" in where
    assert "blocked-io" in why
    (stalled,) = status(jobs, worker)
    assert (stalled["pid"], stalled["state"], stalled["reported"]) == (pid, "idle", False)
    assert stalled["stalled_s"] + stalled["alarm_in_s"] == pytest.approx(600, abs=10)
    assert stalled["stall"]["end"]["location"]["source"] == "link.recv(1)"

    server.kill()
    assert (run.finish(), jobs.report()["verdict"], len(run.err.strip().splitlines())) == (0, "ok", 3)
    assert (status(jobs, pid), list(jobs.folder.glob("reports/*/status.json"))) == ([], [])


def test_the_live_view_shows_a_suspension_and_outlives_the_job(jobs):
    run = jobs.supervise("ready(); work_until()")
    (pid,) = jobs.ready()
    once(pid, bool)
    screen, terminal = pty.openpty()
    try:
        view = jobs.hangdoctor("status", pid, "--watch", stdout=terminal, env={"TERM": "xterm", "COLUMNS": 80})

        def shows(words):
            return bool(select.select([screen], [], [], 0)[0]) and words in os.read(screen, 1 << 16)

        until(lambda: shows(b"main process"))
        os.killpg(run.pid, signal.SIGSTOP)
        until(lambda: shows(b"is suspended"))
        assert [job["state"] for job in status(jobs, pid)] == ["held"]
        os.killpg(run.pid, signal.SIGCONT)
        jobs.touch()
        assert run.finish() == 0
        until(lambda: shows(b"ended"))
        view.send_signal(signal.SIGINT)
        until(lambda: shows(b"\0") or view.poll() is not None)
    finally:
        os.close(screen)
        os.close(terminal)
    assert (view.finish(), view.err) == (0, "")


def test_a_reported_hang_in_a_watched_block_is_shown_with_its_cause(jobs):
    job = jobs.python("import hangdoctor\nwith hangdoctor.watch(stall_timeout=4): hang()")
    jobs.ready()

    reported = once(job.pid, lambda job: job.reported)

    assert (reported.alarm_in_s, reported.stall.finding.locations[0].function) == (None, "hang")


def test_a_watched_block_gets_the_notice_too(jobs, server):
    jobs.touch("stall")
    code = """
        import hangdoctor, socket
        with hangdoctor.watch():
            socket.create_connection(("127.0.0.1", int(open("port").read()))).recv(1)
    """
    job = jobs.python(code, env={"HANGDOCTOR_NOTICE_AFTER": "1"})

    until(lambda: "probable cause, if it is stuck: blocked-io" in job.err)


def test_a_report_folder_shows_every_machine_that_writes_to_it(jobs):
    jobs.supervise("ready(); work_until()")
    (pid,) = jobs.ready()
    (file,) = until(lambda: list(jobs.folder.glob("reports/*/status.json")))
    own = json.loads(file.read_text())
    for host, age_s in (("beta", 0), ("gamma", 100), ("delta", 10_000)):
        (other := jobs.folder / "reports" / host / "status.json").parent.mkdir()
        other.write_text(json.dumps(own | {"host": host}))
        os.utime(other, (file.stat().st_mtime - age_s,) * 2)
    (damaged := jobs.folder / "reports" / "cut" / "status.json").parent.mkdir()
    damaged.write_text('{"pid": ')

    found = {job["host"]: job for job in status(jobs, "--report-dir", "reports")}

    assert {host: job["answering"] for host, job in found.items()} == {own["host"]: True, "beta": True, "gamma": False}
    assert (found[own["host"]]["pid"], found[own["host"]]["age_s"], file.stat().st_mode & 0o77) == (pid, 0, 0)


def test_without_sockets_a_file_in_the_users_home_stands_in(jobs):
    main = "import hangdoctor.cli, hangdoctor.status.places as it; it.HAS_SOCKETS = False; hangdoctor.cli.main()"
    command, home = (sys.executable, "-c", main), {"HOME": jobs.folder}
    run = jobs.start(*command, "run", jobs.script("ready(); work_until()"), env=home)
    (pid,) = jobs.ready()
    until(lambda: list(jobs.folder.glob(".cache/hangdoctor/status/*/status.json")))

    shown = jobs.start(*command, "status", pid, env=home)

    assert (shown.finish(), shown.out.startswith(f"train.py: pid {pid}")) == (0, True)
    jobs.touch()
    assert (run.finish(), list(jobs.folder.glob(".cache/hangdoctor/status/*"))) == (0, [])


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can become another user")
def test_another_user_is_told_nothing(jobs):
    run = jobs.supervise("ready(); work_until()")
    address = until(lambda: next((one for one in own_addresses() if one.supervisor_pid == run.pid), None))
    code = f"""
        import socket
        from hangdoctor.status.query import find_jobs
        def ask():
            with socket.socket(socket.AF_UNIX) as link:
                link.connect({address.name!r})
                try:
                    link.sendall({EVERYTHING!r})
                    return bool(link.recv(1))
                except ConnectionError:
                    return False
        print(ask(), bool(find_jobs()))
        os.setuid(54321)
        print(ask(), bool(find_jobs()))
    """

    asker = jobs.start(sys.executable, jobs.script(code, "ask.py"))

    assert (asker.finish(), asker.out) == (0, "True True\nFalse False\n"), asker.err


@pytest.mark.parametrize("arguments", [[2**22 + 1], ["--report-dir", "missing"], ["--format", "html"], ["job"]])
def test_bad_input_gets_one_line(jobs, arguments):
    run = jobs.hangdoctor("status", *arguments)

    assert (run.finish(), run.out, len(run.err.splitlines())) == (125, "", 1)
