import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from hangdoctor.model.report import Report
from hangdoctor.render.json import render, schema
from tests.support import reports

PUBLISHED = Path(__file__).parents[3] / "docs" / "report.schema.json"


def test_the_published_schema_is_current():
    hint = "run: python -m hangdoctor.render.json > docs/report.schema.json"
    assert json.loads(PUBLISHED.read_text()) == json.loads(schema()), hint


@pytest.mark.parametrize("report", [reports.deadlock(), reports.unexplained(), Report(1, "ok", "all is well")])
def test_a_report_follows_the_schema_and_reads_back(report):
    jsonschema.validate(json.loads(render(report)), json.loads(schema()))
    assert msgspec.json.decode(render(report), type=Report) == report


def test_the_schema_refuses_an_unknown_verdict():
    with pytest.raises(jsonschema.ValidationError, match="stuck"):
        jsonschema.validate({"format": 1, "verdict": "stuck", "headline": ""}, json.loads(schema()))


def test_empty_fields_are_written():
    assert json.loads(render(reports.unexplained()))["findings"] == []
