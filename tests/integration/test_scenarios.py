"""Every scenario, run under hangdoctor: the example gets its rule and line, its twin and its lookalike nothing."""

import shutil
import sys

import pytest

from hangdoctor.cli.scenario import MARK, SCENARIOS, read_scenario
from tests.support.jobs import PRELOADED, REPOSITORY

FOLDERS = sorted(path.parent.name for path in SCENARIOS.glob("*/fixed.py"))
RULES = [rule for rule in FOLDERS if not read_scenario(rule).tested_in]
VERDICTS = {"hangs.py": "hang", "fails.py": "failed", "slow.py": "ok", "wrong.py": "ok"}
# A job that waits for its workers for seconds may truthfully be told so.
MEASURED_ADVICE = {"slow-dataset", "slow-rank", "worker-respawn"}
# Standard library only. Between them they rest on each kind of evidence that depends on the Python version:
# frame names, lock layouts, thread ids, the probe's history, and the interpreter's exit.
CORE = ["queue-starvation", "lock-cycle", "lock-abandoned", "zombie-worker", "pipe-full", "exit-hang"]
OTHER_PYTHONS = sorted(REPOSITORY.glob(".pythons/*/bin/python"))
PATIENCE_S = 180


def supervise(jobs, rule, program, *timeouts, python=sys.executable):
    shutil.copytree(SCENARIOS / rule, jobs.folder, dirs_exist_ok=True)
    command = (python, PRELOADED, program) if rule == "slow-dataset" else (python, program)
    run = jobs.hangdoctor("run", "--on-hang", "kill", "--report-dir", "reports", *timeouts, "--", *command)
    return run.finish(PATIENCE_S), jobs.report(), run.err


def assert_example_is_diagnosed(jobs, rule, python=sys.executable):
    example = read_scenario(rule).example.path
    lines = example.read_text().splitlines()
    marked = {(example.name, number) for number, line in enumerate(lines, 1) if line.endswith(MARK)}
    verdict = VERDICTS[example.name]
    # Importing torch on a loaded machine is a long busy phase. A job that ends by itself needs no short timer.
    busy_s = "60" if any(line.startswith(("import torch", "from torch")) for line in lines) else "5"
    timeouts = ["--stall-timeout", "2", "--busy-timeout", busy_s] if verdict == "hang" else []

    status, report, printed = supervise(jobs, rule, example.name, *timeouts, python=python)

    assert report.get("verdict") == verdict, printed
    assert {0: "ok", 124: "hang"}.get(status, "failed") == verdict, printed
    # A cause comes first; pieces of advice have no order.
    findings = report["findings"] if verdict == "ok" else report["findings"][:1]
    places = [place for finding in findings if finding["rule"] == rule for place in finding["locations"][:3]]
    assert rule in [finding["rule"] for finding in findings], printed
    assert marked & {(place["file"], place["line"]) for place in places}, printed


def assert_is_left_alone(jobs, rule, program, python=sys.executable):
    # The timers are out of reach, so this fails on a wrong proof and never on a slow machine.
    status, report, printed = supervise(jobs, rule, program, "--stall-timeout", "2m", python=python)

    assert (status, report.get("verdict")) == (0, "ok"), printed
    assert {finding["rule"] for finding in report["findings"]} <= MEASURED_ADVICE - {rule}, printed


@pytest.mark.parametrize("rule", RULES)
def test_example_gets_its_rule_and_line(jobs, rule):
    assert_example_is_diagnosed(jobs, rule)


@pytest.mark.parametrize("program", ["fixed.py", "healthy.py"])
@pytest.mark.parametrize("rule", RULES)
def test_twin_and_lookalike_are_left_alone(jobs, rule, program):
    assert_is_left_alone(jobs, rule, program)


@pytest.mark.skipif(not OTHER_PYTHONS, reason="no interpreter at .pythons/VERSION/bin/python")
@pytest.mark.parametrize("python", OTHER_PYTHONS, ids=lambda python: python.parts[-3])
class TestOtherPythons:
    @pytest.mark.parametrize("rule", CORE)
    def test_example_gets_its_rule_and_line(self, jobs, python, rule):
        assert_example_is_diagnosed(jobs, rule, python)

    @pytest.mark.parametrize("rule", ["lock-cycle", "lock-abandoned"])
    def test_lock_layouts_give_no_wrong_proof(self, jobs, python, rule):
        assert_is_left_alone(jobs, rule, "healthy.py", python)
