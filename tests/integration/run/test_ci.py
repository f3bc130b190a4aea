import re
import shutil
import signal
import subprocess

import pytest
from junitparser import JUnitXml

from tests.support.jobs import REPOSITORY, until

FOLDER = "hangdoctor-report"


def failures(jobs):
    return sum(
        not case.is_passed for suite in JUnitXml.fromfile(str(jobs.folder / FOLDER / "junit.xml")) for case in suite
    )


def test_a_hang_on_github_is_ended_annotated_and_told_last(jobs):
    job = jobs.script("""
        lock = threading.Lock()
        holder = threading.Thread(target=lock.acquire, name="x\\n::warning::planted ]]> \\x1b[31m")
        holder.start(); holder.join()
        lock.acquire()
    """)
    summary = jobs.folder / "summary.md"
    summary.write_text("earlier\n")
    github = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": jobs.folder, "GITHUB_STEP_SUMMARY": summary}
    run = jobs.hangdoctor("run", "--ci", "--stall-timeout", "1", job, env=github)
    assert (run.finish(), run.out, jobs.living(), failures(jobs)) == (124, "", [], 1)
    [annotation] = [line for line in run.err.splitlines() if line.lstrip().startswith("::")]
    assert annotation.startswith("::error file=train.py,line=")
    assert run.err.splitlines()[-1].startswith("hangdoctor: verdict: hang")
    assert summary.read_text().startswith("earlier\n") and "train" in summary.read_text()
    assert (jobs.folder / FOLDER / "report.html").exists()


def test_a_healthy_job_is_silent_and_still_reported(jobs):
    run = jobs.hangdoctor("run", "--ci", "--", "true", env={"GITHUB_ACTIONS": "true"})
    assert (run.finish(), run.err, jobs.report(FOLDER)["verdict"], failures(jobs)) == (0, "", "ok", 0)


@pytest.mark.parametrize("code, seconds, verdict", [("work_until()", 3, "timeout"), ("sys.stdin.read()", 12, "hang")])
def test_max_time_tells_progressing_from_stuck(jobs, code, seconds, verdict):
    run = jobs.supervise(code, "--max-time", seconds)
    assert (run.finish(), jobs.report()["verdict"], jobs.living()) == (124, verdict, [])


def test_on_cancellation_the_evidence_is_saved_before_the_job_leaves(jobs):
    job = jobs.script("""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        subprocess.Popen(["sleep", "600"])
        ready(); work_until()
    """)
    run = jobs.hangdoctor("run", "--ci", job)
    jobs.ready()
    run.send_signal(signal.SIGINT)
    assert until(lambda: jobs.report(FOLDER))["verdict"] == "unknown"
    run.terminate()
    assert (run.finish(), jobs.living(), jobs.report(FOLDER)["exit_status"]) == (143, [], 143)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_github_recipe_passes_actionlint():
    [workflow] = re.findall(r"```yaml\n(name:.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.DOTALL)
    checked = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
