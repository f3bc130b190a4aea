"""`hangdoctor report`, on text and on saved runs."""

import gzip
import json
import os
import subprocess

import msgspec
import pytest

from hangdoctor.cli.app import dispatch
from hangdoctor.ingest import limits
from hangdoctor.report.diagnosis import diagnose
from hangdoctor.store import save_run
from tests.support.jobs import HANGDOCTOR
from tests.support.texts import CRASH, JOIN, SPY, read, watchdog

SNAPSHOT = msgspec.json.encode(read(JOIN))


@pytest.fixture
def report(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = dispatch(["report", *arguments])
        return status, *capfd.readouterr()

    return run


def saved(text, folder=None):
    return save_run(read(text), diagnose(read(text)), folder)


def verdict(result):
    return result[0], json.loads(result[1])["verdict"]


@pytest.mark.parametrize(("text", "expected"), [(JOIN, (1, "hang")), (CRASH, (1, "failed")), ("fine\n", (0, "ok"))])
def test_the_exit_code_follows_the_verdict(report, tmp_path, text, expected):
    (tmp_path / "job.log").write_text(text)
    assert verdict(report("job.log", "--format", "json")) == expected


def test_stdin_is_read_also_when_it_is_gzip():
    done = subprocess.run([*HANGDOCTOR, "report", "-"], input=gzip.compress(JOIN.encode()), capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"fit.py:31" in done.stdout


def test_the_latest_run_is_the_default(report):
    os.utime(saved(CRASH) / "snapshot.json", (1, 1))
    saved(JOIN)
    assert verdict(report("--format", "json")) == (1, "hang")


def test_a_folder_and_a_copied_file_give_the_same_report(report, tmp_path):
    saved(JOIN, "runs")
    (tmp_path / "copy").write_bytes(SNAPSHOT)
    assert report("runs", "--format", "json") == report("copy", "--format", "json")


def test_a_folder_of_logs_is_one_job_and_an_empty_log_does_no_harm(report, tmp_path):
    for rank, text in enumerate([watchdog(0, "BROADCAST"), "", JOIN]):
        (tmp_path / f"rank{rank}.log").write_text(text)
    assert verdict(report(".", "--format", "json")) == (1, "hang")


def test_a_file_that_the_text_names_is_never_opened(report, tmp_path):
    (tmp_path / "private.py").write_text("not_for_the_report\n" * 50)
    (tmp_path / "job.log").write_text(SPY.replace("(fit.py", f"({tmp_path}/private.py"))
    _, out, _ = report("job.log", "--format", "html")
    assert "private.py" in out
    assert "not_for_the_report" not in out


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html"])
def test_names_from_a_dump_stay_text(report, tmp_path, format):
    frames = [{"name": "f", "filename": "a\x1b[31m\n[red]b.py", "line": 1}]
    dump = [{"pid": 1, "thread_id": 2, "thread_name": "<script>alert", "owns_gil": False, "frames": frames}]
    dump.append({**dump[0], "thread_id": 3, "thread_name": "MainThread", "frames": [{**frames[0], "line": 2}]})
    (tmp_path / "dump.json").write_text(json.dumps(dump))
    _, out, _ = report("dump.json", "--all", "--format", format)
    assert "[red]b.py" in out
    assert "alert" in out
    assert "\x1b" not in out
    assert "\n[red]" not in out
    assert format != "html" or "<script>alert" not in out


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot read"),
        (b"", "is empty"),
        (bytes(range(256)), "binary"),
        (SNAPSHOT[:-20], "truncated"),
        (SNAPSHOT.replace(b'"format":1', b'"format":99'), "upgrade"),
        (gzip.compress(SNAPSHOT), "saved run"),
    ],
    ids=range(6),
)
def test_bad_input_gets_one_line_and_125(report, tmp_path, content, said):
    if content is not None:
        (tmp_path / "input").write_bytes(content)
    status, out, err = report("input")
    assert (status, out, err.count("\n")) == (125, "", 1)
    assert said in err


@pytest.mark.parametrize("arguments", [(), (".",)])
def test_nothing_to_read_is_said(report, arguments):
    status, _, err = report(*arguments)
    assert status == 125
    assert "no saved run" in err


def test_a_file_past_the_limit_is_refused_before_it_is_read(report, tmp_path):
    with open(tmp_path / "huge.log", "wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    status, _, err = report("huge.log")
    assert status == 125
    assert "2 GiB" in err
