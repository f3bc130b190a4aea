"""Healthy programs that look stuck, run live. Their truths are model-labelled."""

import shutil
import sys

import msgspec
import pytest

from tests.support.recordings import PROGRAMS

HEALTHY = sorted(PROGRAMS.glob("healthy-*"))


@pytest.mark.parametrize("program", HEALTHY, ids=lambda program: program.name)
def test_a_job_that_only_looks_stuck_is_left_alone(jobs, program):
    shutil.copytree(program, jobs.folder, dirs_exist_ok=True)
    shutil.copy(PROGRAMS.with_name("runkit.py"), jobs.folder)
    if (program / "outside.py").exists():
        jobs.start(sys.executable, "outside.py")
    if msgspec.toml.decode((program / "case.toml").read_bytes()).get("watches_itself"):
        job = jobs.start(sys.executable, "train.py")
        assert (job.finish(180), "hangdoctor:" in job.err) == (0, False), job.err
        return
    # The timers are out of reach, so this fails on a wrong proof and never on a slow machine.
    run = jobs.hangdoctor("run", "--on-hang", "kill", "--report-dir", "reports", "--", sys.executable, "train.py")

    assert (run.finish(180), jobs.report()["verdict"]) == (0, "ok"), run.err
    assert {finding["rule"] for finding in jobs.report()["findings"]} <= {"slow-dataset", "worker-respawn"}
