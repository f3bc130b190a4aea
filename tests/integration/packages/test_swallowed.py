"""The exception that an endless loop keeps catching."""

import pytest

from tests.support.packages import Watched, install, lines, words
from tests.support.probed import PYTHONS

SLEEPS_IN_HANDLER = """
    def read():
        return open("shard-7.tar")
    ready()
    while True:
        try:
            read()
        except OSError:
            time.sleep(0.2)
"""
SKIPS = """
    def decode(index):
        raise ValueError("truncated image")
    def samples():
        while True:
            try:
                yield decode(3)
            except Exception:
                sum(range(3000))
    ready()
    next(samples())
"""
RETRIER = {
    "again/__init__.py": """
        import time
        class Attempts:
            errors = ()
        def until_it_works(function):
            attempts = Attempts()
            while True:
                try:
                    return function()
                except Exception as error:
                    attempts.errors = [error]
                time.sleep(600)
    """
}


def loops(sample):
    return sample.state in ("idle", "busy") and any(f.loops for f in sample.snapshot.processes[0].threads[0].frames)


@pytest.mark.parametrize("python", PYTHONS)
def test_an_exception_is_read_with_its_message_and_the_line_that_raises_it(jobs, python):
    report = Watched(jobs, SLEEPS_IN_HANDLER, python).report(loops)

    (finding,) = report.findings
    assert (finding.rule, finding.summary) == ("busy-loop", "a loop keeps catching FileNotFoundError and trying again.")
    assert "FileNotFoundError: No such file or directory: shard-7.tar" in finding.evidence
    assert 'return open("shard-7.tar")' in lines(finding)


def test_a_generator_that_skips_for_ever_is_told_how_often(jobs):
    watched = Watched(jobs, SKIPS)

    report = watched.report(loops)

    assert "keeps catching ValueError" in words(report)
    assert watched.snapshot.processes[0].threads[0].swallowed.times > 1


def test_a_package_that_sleeps_outside_its_handler_still_has_the_exception(jobs):
    code = """
        import again
        def fetch():
            raise PermissionError("denied for https://me:hunter2secret@store/a")
        ready()
        again.until_it_works(fetch)
    """

    report = Watched(jobs, code, env=install(jobs, RETRIER)).report(loops)

    assert "again keeps catching PermissionError" in words(report)
    assert "denied for" in words(report)
    assert "hunter2secret" not in words(report)
    assert any(line.startswith("raise PermissionError") for line in lines(report.findings[0]))


def test_an_earlier_error_around_the_whole_loop_is_not_what_it_catches(jobs):
    code = """
        try:
            {}["resume"]
        except KeyError:
            ready()
            while True:
                time.sleep(0.05)
    """

    report = Watched(jobs, code).report(loops)

    assert report.findings[0].rule == "busy-loop"
    assert "KeyError" not in report.findings[0].summary
