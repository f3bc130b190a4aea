"""Real frameworks train as they would alone, and a hang inside them is traced to the user's line."""

import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
PLANTED = 1 + (PROGRAMS / "recipe.py").read_text().partition("# planted")[0].count("\n")
PATIENCE_S = 400
# By the package that each needs.
JOBS = {
    "lightning": ["with_lightning.py"],
    "transformers": ["with_trainer.py"],
    "accelerate": ["-m", "accelerate.commands.launch", "--cpu", "with_accelerate.py"],
    "torchdata": ["with_torchdata.py"],
    "datasets": ["with_datasets.py"],
}
pytestmark = pytest.mark.frameworks


@pytest.fixture(params=JOBS)
def command(request, jobs, monkeypatch):
    if not find_spec(request.param):
        pytest.skip("needs the `frameworks` extra")
    shutil.copytree(PROGRAMS, jobs.folder, dirs_exist_ok=True)
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_HOME", str(jobs.folder / "cache"))
    return [sys.executable, *JOBS[request.param]]


def test_results_are_bit_identical_and_hangdoctor_is_silent(jobs, command):
    results = []
    for process in (jobs.start(*command), jobs.hangdoctor("run", "--", *command)):
        assert process.finish(PATIENCE_S) == 0, process.err
        assert "hangdoctor" not in (process.out + process.err).replace(sys.prefix, "")
        results += re.findall(r"result (\w{64})", process.out)
    assert len(results) == 2 and results[0] == results[1]
    assert not (jobs.folder / ".hangdoctor").exists()


def test_a_planted_hang_is_blamed_on_its_line(jobs, command):
    flags = ("--on-hang", "kill", "--stall-timeout", "15s", "--busy-timeout", "45s", "--report-dir", "reports")
    process = jobs.hangdoctor("run", *flags, "--", *command, "--hang")
    assert process.finish(PATIENCE_S) == 124, process.err
    locations = jobs.report()["findings"][0]["locations"]
    assert ("recipe.py", PLANTED) in [(location["file"], location["line"]) for location in locations[:2]], process.err
    assert not jobs.living()
