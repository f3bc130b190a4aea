"""Each way to install gives a hangdoctor that works outside the checkout, with no torch beside it. Needs an index."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.jobs import REPOSITORY


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_the_working_tree(folder):
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Copy", cwd=folder)
    return folder


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="needs a git checkout")
def test_the_wheel_the_sdist_and_a_git_url_each_diagnose_a_hang(jobs, tmp_path):
    source = copy_of_the_working_tree(tmp_path / "source")
    # The wheel is built from the sdist, so what the sdist lacks shows in both.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
    [wheel], [sdist] = tmp_path.glob("dist/*.whl"), tmp_path.glob("dist/*.tar.gz")
    venv.create(tmp_path / "tool", symlinks=True)
    python, hangdoctor = tmp_path / "tool/bin/python", tmp_path / "tool/bin/hangdoctor"
    pip = (sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check")
    call(*pip, "install", "--no-compile", "hatchling")
    job = jobs.script("import importlib.util as u; print(sys.prefix, bool(u.find_spec('torch')), flush=True); hang()")
    users = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}

    for number, package in enumerate([wheel, sdist, f"git+{source.as_uri()}"]):
        call(*pip, "install", "--no-compile", "--no-build-isolation", package)
        run = jobs.start(hangdoctor, "run", "--ci", "--stall-timeout", "1", "--report-dir", number, job, env=users)
        assert (run.finish(), run.out) == (124, f"{sys.prefix} True\n"), package
        assert "warning" not in run.err and "train.py:" in run.err
        assert (jobs.folder / str(number) / "report.html").exists()
        assert "DataLoader(" in call(python, "-m", "hangdoctor", "explain", "fork-in-thread", cwd=jobs.folder)
        [site] = tmp_path.glob("tool/lib/*/site-packages")
        assert (site / "hangdoctor/py.typed").exists() and not (site / "torch").exists()
        call(*pip, "uninstall", "--yes", "hangdoctor")
