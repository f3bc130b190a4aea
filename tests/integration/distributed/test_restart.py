"""`--on-hang restart`, and ranks that die during a hang. Only the last test needs torch."""

import json
import os
import shlex
import signal
import sys

import pytest

from tests.support.jobs import alive, until

QUICK = ("--stall-timeout", "1", "--grace", "0.2")
RESTART = (*QUICK, "--on-hang", "restart")
# Every start of the program leaves a mark, so it knows which one it is.
NUMBERED = "import glob; ready('start'); attempt = len(glob.glob('start.*'))\n"
# torchrun's loop. Its arguments: the ranks' script, and how often it restarts them.
AGENT = """
import os, subprocess, sys, time
def _invoke_run():
    for count in range(int(sys.argv[2]) + 1):
        given = {"WORLD_SIZE": "2", "COUNT": str(count)}
        given |= {"TORCHELASTIC_RESTART_COUNT": str(count), "TORCHELASTIC_MAX_RESTARTS": sys.argv[2]}
        ranks = [subprocess.Popen([sys.executable, sys.argv[1]], env=os.environ | given | {"RANK": n}) for n in "01"]
        while None in (statuses := [rank.poll() for rank in ranks]) and not any(statuses):
            time.sleep(0.05)
        if not any(statuses):
            return 0
        for rank in ranks:
            rank.terminate()
            rank.wait()
    return 1
"""
# It fails as gloo does, once a sample has seen it wait.
TIMES_OUT = """
    if os.environ["COUNT"] == "0" and not os.path.exists("timed-out"):
        if os.environ["RANK"] == "1": sys.stdin.read()
        ready(); open("timer").close(); open("timed-out", "w").close()
        raise RuntimeError("[gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 9000ms for recv operation")
"""


def under_agent(jobs, code, *flags, restarts, then=None):
    """Start two ranks under a stand-in that has the frames of torchrun's agent."""
    packages = jobs.folder.parent / "lib" / "site-packages"
    source = packages / "torch/distributed/elastic/agent/server/api.py"
    source.parent.mkdir(parents=True)
    source.write_text(AGENT)
    launch = f"import runpy; ready('agent'); sys.exit(runpy.run_path({str(source)!r})['_invoke_run']())"
    command = (jobs.script(launch, "launch.py"), jobs.script(code), restarts)
    if then:
        command = ("--", "sh", "-c", f"{shlex.join([sys.executable, *map(str, command)])}; {then}")
    return jobs.hangdoctor("run", "--report-dir", "reports", *flags, *command)


def kept(jobs):
    """Return the report in each run folder, oldest first."""
    reports = (json.loads(path.read_text()) for path in jobs.folder.glob("reports/*/report.json"))
    return sorted(reports, key=lambda report: report["taken_at"])


def verdicts(jobs):
    return [report["verdict"] for report in kept(jobs)]


def time_out(jobs):
    """Let the first rank of TIMES_OUT fail, once both have been seen to stand idle."""

    def stand_idle():
        boxes = [json.loads(path.read_text()) for path in jobs.folder.glob("reports/*/blackbox.json")]
        return any(box["watch"].get("state") == "idle" and '"timer' in json.dumps(box) for box in boxes)

    jobs.ready()
    until(stand_idle)
    (jobs.folder / "timer").write_text("")


def test_a_command_runs_again_once_its_processes_are_gone_and_its_hang_is_kept(jobs):
    code = """
if attempt == 1: signal.signal(signal.SIGTERM, signal.SIG_IGN); os.fork(); hang()
ready("second"); work_until()
"""
    run = jobs.supervise(NUMBERED + code, *RESTART)
    jobs.ready("second")
    assert not any(map(alive, jobs.ready(count=2)))
    until(lambda: jobs.report()["verdict"] == "ok")
    jobs.touch()

    assert (run.finish(), verdicts(jobs), jobs.report()["exit_status"]) == (0, ["hang", "ok"], 0), run.err
    said, folder = run.err.splitlines()[-1].split("; its report is in ")
    opened = jobs.hangdoctor("report", folder)
    assert (said, opened.finish(), "train.py:" in opened.out) == ("hangdoctor: 1 attempt hung", 1, True)


def test_when_restarts_are_used_up_the_job_ends_as_under_kill(jobs):
    notify = 'echo "$HANGDOCTOR_REPORT" >> sent'
    run = jobs.supervise("hang()", *RESTART, "--ci", "--notify", notify, env={"HANGDOCTOR_MAX_RESTARTS": 1})

    assert (run.finish(), verdicts(jobs), jobs.living()) == (124, ["hang", "hang"], []), run.err
    assert len(set((jobs.folder / "sent").read_text().splitlines())) == 2
    last = run.err.splitlines()[-1]
    assert last.startswith("hangdoctor: verdict: hang") and "2 attempts hung" in last


def test_a_failure_of_the_jobs_own_is_not_restarted(jobs):
    run = jobs.supervise("ready(); sys.exit(7)", *RESTART)

    assert (run.finish(), len(jobs.ready()), run.err) == (7, 1, "")


def test_a_signal_between_attempts_is_the_end(jobs):
    # The restart waits for the notify command.
    notify = "touch notified.1.pid; until [ -e done ]; do sleep 0.05; done"
    run = jobs.supervise("hang()", *RESTART, "--notify", notify)
    jobs.ready("notified")
    run.terminate()
    jobs.touch()

    assert (run.finish(), len(jobs.ready()), jobs.report()["verdict"]) == (143, 1, "hang"), run.err


def test_nothing_is_started_beside_a_survivor(jobs):
    patch = "import hangdoctor.run.ending as e, hangdoctor.monitor.teardown as t, hangdoctor.cli as c\n"
    patch += "e.tear_down = lambda *a: t.tear_down(*a)._replace(survivors=(t.Survivor(1, 'x', 'frozen'),)); c.main()"
    run = jobs.start(sys.executable, "-c", patch, "run", *RESTART, jobs.script("hang()"))

    assert (run.finish(), len(jobs.ready())) == (124, 1), run.err
    assert "no restart: a process has survived SIGKILL" in run.err


def test_under_an_agent_only_the_ranks_and_their_descendants_are_ended(jobs):
    code = """
        if os.environ["COUNT"] == "0":
            os.fork() or signal.signal(signal.SIGTERM, signal.SIG_IGN)
            hang()
    """
    run = under_agent(jobs, code, *RESTART, restarts=1)

    assert (run.finish(), verdicts(jobs), jobs.living()) == (0, ["hang", "ok"], []), run.err
    assert len(jobs.ready("agent")) == 1


def test_ranks_that_leave_with_status_0_when_ended_have_not_finished(jobs):
    code = """
        import glob
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        len(glob.glob("agent.*")) > 1 or sys.stdin.read()
    """
    run = under_agent(jobs, code, *RESTART, restarts=1)

    assert (run.finish(), verdicts(jobs), len(jobs.ready("agent"))) == (0, ["hang", "ok"], 2), run.err


@pytest.mark.parametrize(("on_hang", "restarts", "agents"), [("restart", 0, 2), ("kill", 1, 1)])
def test_an_attempt_that_a_timeout_ended_first_keeps_its_report(jobs, on_hang, restarts, agents):
    os.mkfifo(jobs.folder / "timer")
    run = under_agent(jobs, TIMES_OUT, "--on-hang", on_hang, restarts=restarts)
    time_out(jobs)

    assert (run.finish(), verdicts(jobs), len(jobs.ready("agent"))) == (0, ["hang", "ok"], agents), run.err
    assert kept(jobs)[0]["findings"]
    assert "1 attempt hung" in run.err.splitlines()[-1]


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_script_around_the_agent_does_not_go_on_after_an_attempt_that_hung(jobs, restarts):
    code = """
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        if not os.path.exists("hung" + os.environ["RANK"]):
            open("hung" + os.environ["RANK"], "w").close(); hang()
        print("trained", flush=True)
    """
    run = under_agent(jobs, code, *RESTART, restarts=restarts, then="echo published")

    assert (run.finish(), run.out.split()) == (0, ["trained", "trained", "published"]), run.err


def test_a_rank_that_dies_is_no_recovery_even_if_the_job_then_succeeds(jobs):
    code = """
        if os.environ["COUNT"] == "0":
            signal.signal(signal.SIGTERM, lambda *_: (work_until(), os._exit(1)))
            ready(); sys.stdin.read()
    """
    run = under_agent(jobs, code, *QUICK, restarts=1)
    until(lambda: "still running" in run.err)
    os.kill(jobs.ready(count=2)[0], signal.SIGKILL)
    until(lambda: "died during the hang" in run.err and run.out)
    jobs.touch()

    assert (run.finish(), verdicts(jobs), "recovered" in run.err) == (0, ["hang", "ok"], False), run.err
    assert not list(jobs.folder.glob("reports/*/recovered"))


def test_a_torchrun_job_that_hangs_on_its_first_attempt_only_finishes(jobs):
    code = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank():
            dist.all_reduce(torch.ones(1))
        dist.barrier()
        ready("finished")
    """
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1")
    flags = ("--on-hang", "restart", "--stall-timeout", "30", "--report-dir", "reports")
    ranks = ("--max-restarts", 1, "--nproc-per-node", 2, jobs.script(code))
    run = jobs.hangdoctor("run", *flags, "--", *torchrun, *ranks, env={"GLOO_SOCKET_IFNAME": "lo"})

    assert (run.finish(180), verdicts(jobs), len(jobs.ready("finished"))) == (0, ["hang", "ok"], 2), run.err
    assert kept(jobs)[0]["findings"][0]["rule"] == "collective-mismatch"
    assert "restart 1 of 3: torchrun has started new ranks" in run.err
