import pytest
from junitparser import JUnitXml
from msgspec.structs import replace

from hangdoctor.model.report import Finding, Location
from hangdoctor.render import github, junit, markdown
from tests.support import reports


def only_case(report):
    (suite,) = JUnitXml.fromstring(junit.render(report).encode())
    (case,) = suite
    return suite, case


def test_a_hang_is_a_failed_test_with_the_diagnosis():
    suite, case = only_case(reports.deadlock())
    (failure,) = case.result
    assert (suite.failures, case.name, case.time) == (1, "python train.py --lr 3e-4", 24)
    assert failure.type == "fork-in-thread" and "train.py:9" in failure.text


@pytest.mark.parametrize("verdict", ["hang", "failed", "timeout", "unknown", "ok"])
def test_only_bad_verdicts_fail_and_annotate(verdict):
    report, fine = replace(reports.unexplained(), verdict=verdict), verdict in ("ok", "unknown")
    assert only_case(report)[1].is_passed == fine
    assert (github.annotation(report, "/project") == "") == fine


@pytest.mark.parametrize(
    ("cwd", "file", "expected"),
    [
        ("/project", "train.py", "file=train.py,line=9,"),
        ("/project/vision", "train.py", "file=vision/train.py,line=9,"),
        ("/project/vision", "/project/lib/a,b:c.py", "file=lib/a%2Cb%3Ac.py,line=9,"),
        ("/project", "../project-2/train.py", ""),
    ],
)
def test_the_annotation_names_the_file_as_the_repository_does(cwd, file, expected):
    report = replace(reports.deadlock(), cwd=cwd, findings=(Finding("rule", "proven", "why", (Location(file, 9),)),))
    assert github.annotation(report, "/project").startswith(f"::error {expected}title=hangdoctor%3A rule (proven)::")


def test_without_a_cause_the_annotation_is_at_the_end_of_the_chain():
    line = github.annotation(reports.unexplained(), "/project")
    assert line.startswith("::error file=train.py,line=17,") and "cause not found" in line


def test_advice_is_a_warning():
    tip = Finding("slow-loader", "likely", "slow", advice=True)
    assert github.annotation(replace(reports.deadlock(), verdict="ok", findings=(tip,)), None).startswith("::warning ")


def test_a_huge_step_summary_stays_under_githubs_limit():
    summary = github.step_summary(replace(reports.deadlock(), gaps=("é" * 400,) * 5000))
    assert len(summary.encode()) < 1024 * 1024 and "cut short" in summary and "fork-in-thread" in summary


def test_markdown_of_500_processes_fits_a_github_comment():
    report = reports.crowd()
    assert len(markdown.render(report)) < 65_536 and "more threads" in markdown.render(report)
    assert markdown.render(report, show_all=True).count("waits in allreduce") == 500
