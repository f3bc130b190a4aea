import io
import os
import pty
import re
import subprocess
import sys

import pytest
from msgspec.structs import replace

from hangdoctor.model.report import Finding, Fix, Location, Stack, StackFrame, Step
from hangdoctor.model.snapshot import Survivor
from hangdoctor.render.terminal import print_report, render
from tests.support import reports
from tests.support.jobs import REPOSITORY


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("NO_COLOR", "FORCE_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")


def printed_to_terminal(report):
    reader, writer = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(writer, "w", encoding="utf-8") as terminal:
        print_report(report, terminal)
        return screen.read(65536).decode()


def test_a_diagnosis_reads_cause_first():
    assert render(reports.deadlock(), width=80, footer=["The job is still running."]) == (
        """\
hangdoctor: train.py is deadlocked (no batch for 4 s; usually every 0.2 s)

fork-in-thread (proven): a lock was copied while locked when the DataLoader
  forked.

  main process 4100        train.py:31  for images, labels in loader:
  └─ waits for 16 workers  train.py:17  with self.index_lock:
     └─ held at the fork by thread "reindex", which does not exist in the
          workers
                           train.py:9   with dataset.index_lock:

Evidence:
  - All 16 workers wait for the same lock, with no timeout.
  - The fork happened 4 s ago.

Fix: start the workers without fork:
       DataLoader(..., multiprocessing_context="spawn")
Or:  start the "reindex" thread after the workers.

The job is still running.
More: hangdoctor explain fork-in-thread
"""
    )


def test_without_a_cause_it_says_so_and_shows_the_stacks_that_matter():
    text = render(reports.unexplained(), width=80)
    assert "cause not found" in text
    assert "__getitem__  train.py:17  with self.index_lock:" in text
    assert "and 3 more library frames" in text and "_try_get_data" not in text
    assert "16 idle threads hidden" in text and "_feed" not in text
    assert "its forks were not recorded" in text and "Run it again" in text
    assert "explain" not in text
    assert len(text.splitlines()) <= 25


def test_show_all_has_every_frame_and_pid():
    report = reports.deadlock()
    text = render(report, show_all=True)
    for stack in report.stacks:
        assert all(str(pid) in text for pid in stack.pids)
        assert all(f"{f.location.function}  {f.location.file}:{f.location.line}" in text for f in stack.frames)
    assert "--all" not in text


def test_500_processes_stay_short_and_keep_the_end_of_the_chain():
    text = render(reports.crowd())
    assert len(text.splitlines()) <= 40
    assert "└─ rank 499" in text and "shortened from 500 steps" in text and "--all" in text


def test_a_deep_chain_keeps_its_start_and_its_cause():
    chain = tuple(Step(depth, f"stage {depth}", cause=depth == 59) for depth in range(60))
    text = render(replace(reports.unexplained(), chain=chain), width=80)
    assert "stage 0" in text and "through 50 more waits" in text and "stage 59" in text


@pytest.mark.parametrize("width", [40, 60, 80, 120])
def test_a_long_location_is_never_split(width):
    location = Location("experiments/long-name with spaces/" * 4 + "data.py", 1234, "load", "x = compute(y) + " * 20)
    finding = Finding("lock-cycle", "likely", "word " * 50, (location,), (Step(0, "main thread " * 9, location),))
    lines = render(replace(reports.deadlock(), headline="stuck", findings=(finding,)), width=width).splitlines()
    assert [line for line in lines if len(line) > width] == [line for line in lines if f"{location.file}:1234" in line]
    assert any("x = compute(y)" in line for line in lines)


def test_further_findings_and_advice_take_three_lines_each():
    report = reports.deadlock()
    tip = Finding("slow-loader", "likely", "the loader is slow.", (reports.LOOP,), (), ("e",), (Fix("add"),), True)
    text = render(replace(report, findings=(*report.findings, tip)))
    assert (
        "slow-loader (advice): the loader is slow.\n  train.py:31  for images, labels in loader:\n  Fix: add\n" in text
    )


def test_advice_is_not_taken_for_the_cause_of_a_hang():
    tip = Finding("slow-loader", "likely", "the loader is slow.", advice=True)
    assert "cause not found" in render(replace(reports.unexplained(), findings=(tip,)))


def test_a_healthy_job_gets_no_stacks():
    text = render(replace(reports.unexplained(), verdict="ok", chain=()))
    assert "cause not found" not in text and "Stacks" not in text


def test_recursion_folds_and_made_up_pids_stay_hidden():
    frames = (StackFrame(reports.WAIT, True),) * 900
    text = render(replace(reports.unexplained(), stacks=(Stack("2 threads", 2, "run", frames, (-1, -2)),)))
    assert "  2 threads: run\n    __getitem__ (900 times)  train.py:17" in text


def test_survivors_are_named():
    text = render(replace(reports.deadlock(), survivors=(Survivor(77, "python", "waits for a disk"),)))
    assert "1 process could not be ended:\n  pid 77 (python): waits for a disk" in text


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "cp1252"])
def test_a_stream_that_is_not_utf8_gets_a_tree_that_it_can_hold(encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    print_report(replace(reports.deadlock(), headline="训练.py"), stream)
    text = stream.buffer.getvalue().decode(encoding)
    assert "`- waits for 16 workers" in text and r"\u8bad\u7ec3.py" in text


def test_colour_is_for_terminals_and_changes_no_text(monkeypatch):
    log = io.StringIO()
    print_report(reports.deadlock(), log)
    assert "\x1b" not in log.getvalue()
    assert "\x1b[" in printed_to_terminal(reports.deadlock())
    monkeypatch.setenv("FORCE_COLOR", "1")
    forced = io.StringIO()
    print_report(reports.deadlock(), forced)
    assert forced.getvalue() != log.getvalue() == re.sub(r"\x1b\[[\d;]*m", "", forced.getvalue())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in printed_to_terminal(reports.deadlock())


def show(format, **options):
    code = (
        "import sys; from hangdoctor.cli.output import Format, show; from tests.support.reports import deadlock;"
        f"sys.exit(show(deadlock(), Format({format!r}), False))"
    )
    root = REPOSITORY
    return subprocess.run([sys.executable, "-c", code], cwd=root, stderr=subprocess.PIPE, timeout=60, **options)


def test_documents_are_utf8_in_any_locale():
    result = show("markdown", stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 1 and "└─".encode() in result.stdout


@pytest.mark.parametrize("format", ["text", "json"])
def test_a_reader_that_has_left_is_no_error(format):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = show(format, stdout=pipe)
    assert (result.returncode, result.stderr) == (1, b"")
