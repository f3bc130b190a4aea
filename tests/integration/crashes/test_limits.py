"""The scenarios that need a real limit: a small /dev/shm in a mount namespace, and a memory cgroup."""

import os
import shutil
import subprocess
import sys

import pytest

from hangdoctor.cli.scenario import MARK, SCENARIOS
from hangdoctor.collect.system.memory_usage import own_memory_cgroup
from tests.support.jobs import HANGDOCTOR, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="mount namespaces and cgroups are Linux's")
MEMORY_LIMIT = 600 << 20


@pytest.fixture
def small_shm():
    prefix = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=32m tmpfs /dev/shm && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    return prefix


@pytest.fixture
def small_cgroup():
    # Below the test's own cgroup, so that its limits still hold.
    own = own_memory_cgroup()
    if own is None:
        pytest.skip("there is no memory cgroup")
    cgroup = own / f"hangdoctor-test-{os.getpid()}"
    try:
        cgroup.mkdir()
    except OSError as error:
        pytest.skip(f"this user may not make a cgroup: {error.strerror}")
    try:
        settings = {"memory.max": MEMORY_LIMIT, "memory.swap.max": 0}
        settings |= {"memory.limit_in_bytes": MEMORY_LIMIT, "memory.swappiness": 0}
        present = [name for name in settings if (cgroup / name).exists()]
        if not present:
            pytest.skip("the memory controller is not delegated to this cgroup")
        for name in present:
            (cgroup / name).write_text(str(settings[name]))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', cgroup / "cgroup.procs"]
    finally:
        until(lambda: not (cgroup / "cgroup.procs").read_text())
        cgroup.rmdir()


def supervise(jobs, prefix, rule, program):
    shutil.copytree(SCENARIOS / rule, jobs.folder, dirs_exist_ok=True)
    run = jobs.start(*prefix, *HANGDOCTOR, "run", "--report-dir", "reports", program)
    return run.finish(180), jobs.report()["findings"], run.err


def assert_fails_of(jobs, prefix, rule):
    status, findings, printed = supervise(jobs, prefix, rule, "fails.py")
    assert (status, [finding["rule"] for finding in findings[:1]]) == (1, [rule]), printed
    assert any(place["source"].endswith(MARK.strip()) for place in findings[0]["locations"][:3]), printed
    return " ".join(findings[0]["evidence"])


def assert_is_left_alone(jobs, prefix, rule, program):
    status, findings, printed = supervise(jobs, prefix, rule, program)
    assert (status, [finding for finding in findings if not finding["advice"]]) == (0, []), printed


# The limit comes before `jobs`, so that the jobs are ended before it is removed.
def test_a_full_tmpfs_is_set_against_what_the_loader_keeps_there(small_shm, jobs):
    evidence = assert_fails_of(jobs, small_shm, "shm-exhausted")
    assert "/dev/shm holds 32 MiB" in evidence
    assert "up to 8 batches of 8 samples there: at least 64 MiB, at 8.0 MiB a batch" in evidence


@pytest.mark.parametrize("program", ["fixed.py", "healthy.py"])
def test_jobs_that_fit_in_the_tmpfs(small_shm, jobs, program):
    assert_is_left_alone(jobs, small_shm, "shm-exhausted", program)


def test_an_oom_kill_comes_with_the_limit_and_the_growth(small_cgroup, jobs):
    evidence = assert_fails_of(jobs, small_cgroup, "out-of-memory")
    assert "Its limit is 600 MiB" in evidence
    assert "Resident memory of DataLoader worker" in evidence


@pytest.mark.parametrize("program", ["fixed.py", "healthy.py"])
def test_jobs_that_live_within_the_cgroup(small_cgroup, jobs, program):
    assert_is_left_alone(jobs, small_cgroup, "out-of-memory", program)
