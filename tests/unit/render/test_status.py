"""The table, the page and the notice: they fit, they say what is known, and a job's text stays text."""

import io
import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hangdoctor.model.report import Finding, Location, Step
from hangdoctor.model.status import Job, Position, Rate, Stall, Status
from hangdoctor.monitor.console import line
from hangdoctor.render.json import render, schema
from hangdoctor.render.notice import notice_lines
from hangdoctor.render.status import page, table
from hangdoctor.render.streams import encodable, joined
from tests.support import reports
from tests.support.jobs import REPOSITORY
from tests.support.reports import ACTIVE, PIECES

RATE = Rate("step", 12.4, 40.0, "falling", (40.0, 40.0, 20.0, 1.0, 0.0), 2.0)
RUNNING = Job(4100, "progressing", 1204, 602, RATE, 0.04, 0.0, 120.0, name="train.py", host="alpha", running_s=750)
WORKERS = Position("16 DataLoader workers", 16, "wait for the lock index_lock", reports.WAIT)
FINDING = reports.deadlock().findings[0]
STALL = Stall("train.py is waiting (no batch for 31 s)", FINDING.chain, WORKERS, FINDING)
STALLED = replace(RUNNING, state="idle", stalled_s=45, alarm_in_s=75, on_hang="kill", positions=(WORKERS,), stall=STALL)


def text(lines):
    return joined(lines, colour=False)


def test_the_table_has_a_line_for_each_job():
    held, reported = Job(7, "held", name="a.py", host="alpha", answering=False), replace(STALLED, reported=True)

    assert text(table([RUNNING, STALLED, reported, held], 80)).splitlines() == [
        " PID  JOB       STATE        BATCHES  STEPS  RATE    DATA  ALARM",
        "4100  train.py  progressing    1,204    602  12/s ↓    4%  after 2 min",
        "4100  train.py  idle 45 s      1,204    602  12/s ↓    4%  in 75 s",
        "4100  train.py  idle 45 s      1,204    602  12/s ↓    4%  reported",
        "   7  a.py      held               -      -  -          -  -",
    ]


def test_machines_get_headings_and_a_silent_one_shows_no_stale_rate():
    silent = replace(RUNNING, host="beta", ranks=(2, 3), answering=False, age_s=50)

    lines = text(table([replace(RUNNING, ranks=(0, 1)), silent], 80)).splitlines()

    assert (lines[1], lines[3]) == ("alpha (ranks 0-1)", "beta (ranks 2-3)")
    assert lines[4].split()[2:] == ["silent", "50", "s", "1,204", "602", "-", "-", "-"]


def test_the_page_has_the_alarm_the_plot_the_lines_and_the_chain():
    shown = text(page(STALLED, 80))

    assert "idle: no progress for 45 s; alarm in 75 s, which ends the job.\n" in shown
    assert "12 steps/s, falling from 40/s; 4% waiting for data\n██▅▂▁  last 10 s, top 40 steps/s\n" in shown
    assert "16 DataLoader workers wait for the lock index_lock" in shown
    assert "└─ waits for 16 workers" in shown
    assert "If it is stuck: fork-in-thread" in shown


def test_the_largest_figures_fit_80_columns_also_in_ascii():
    rate = Rate("batch", 123456.0, 1.0, "rising", (123456.0,) * 60, 10.0)
    job = replace(STALLED, pid=4194303, batches=999_999, steps=10**9, rate=rate, data_wait=1.0, name="模型" * 40)
    slow = replace(job, state="progressing", rate=replace(rate, per_second=0.001), alarm_in_s=7000, name="a" * 99)

    for lines in (table([job, slow], 80, plots=True), page(job, 80), page(slow, 80, ended=True)):
        assert max(one.cell_len for one in lines) <= 80
    assert "\\" not in encodable(text(table([slow], 80, plots=True)), io.TextIOWrapper(io.BytesIO(), "ascii"))


@pytest.mark.parametrize(
    ("due_s", "on_hang", "told"),
    [
        (89, "report", "a full report is due in 89 s"),
        (89, "restart", "a restart"),
        (None, "kill", "no timeout applies"),
    ],
)
def test_the_notice_is_three_lines(due_s, on_hang, told):
    first, second, third = notice_lines(STALL, due_s, on_hang, 4100)

    assert "no batch for 31 s" in first
    assert told in first
    assert second.endswith("wait for the lock index_lock at train.py:17  with self.index_lock:")
    assert "fork-in-thread" in third


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_a_jobs_text_stays_text(awkward):
    location = Location(awkward, 3, awkward, awkward)
    position = Position(awkward, 1, awkward, location)
    stall = Stall(awkward, (Step(0, awkward, location),), position, Finding("rule", "likely", awkward))
    job = replace(STALLED, name=awkward, host=awkward, command=(awkward,), positions=(position,), stall=stall)
    notice = "".join(map(line, notice_lines(stall, 1, "report", 1)))

    assert notice.count("\n") == 3
    for shown in (text(table([job, RUNNING], 80)), text(page(job, 80)), notice, render(Status((job,)))):
        assert not ACTIVE.search(shown)


def test_the_json_follows_the_published_schema():
    published = json.loads((REPOSITORY / "docs" / "status.schema.json").read_text())

    assert published == json.loads(schema(Status)), "run: python -m hangdoctor.render.json status"
    jsonschema.validate(json.loads(render(Status((RUNNING, STALLED)))), published)
    with pytest.raises(jsonschema.ValidationError, match="stuck"):
        jsonschema.validate({"jobs": [{"pid": 1, "state": "stuck"}]}, published)
