"""hangdoctor as a container's first process, with no capability."""

import shutil
import subprocess

import pytest

from tests.support.jobs import HANGDOCTOR

POD = ("unshare", "--user", "--map-user=1000", "--map-group=1000", "--pid", "--fork", "--mount-proc")


def test_as_pid_1_the_whole_verdict_is_in_the_log(jobs):
    if not shutil.which("unshare") or subprocess.run([*POD, "true"]).returncode:
        pytest.skip("needs the right to make a pid namespace")
    code = """
        assert os.getppid() == 1 and os.getuid() == 1000
        assert "CapEff:\\t0000000000000000" in open("/proc/self/status").read()
        os.mkfifo("rows")
        open("rows")  # never written
    """

    pod = jobs.start(*POD, *HANGDOCTOR, "run", "--on-hang", "kill", "--stall-timeout", 2, jobs.script(code))

    assert pod.finish() == 124, pod.err
    assert "blocked-io" in pod.err and "never written" in pod.err
