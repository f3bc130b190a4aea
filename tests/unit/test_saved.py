"""A run that a released version saved opens whole in this one. Never edit or remake the folders in tests/saved."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.render.json import render
from hangdoctor.report.diagnosis import diagnose
from hangdoctor.store import load_snapshot

RUNS = [Path(__file__).parents[1] / "saved" / f"format-{number}" for number in range(1, FORMAT + 1)]
each_run = pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)


def leaves(data, path=()):
    if isinstance(data, dict | list):
        parts = data.items() if isinstance(data, dict) else enumerate(data)
        return {leaf: value for key, part in parts for leaf, value in leaves(part, (*path, key)).items()}
    return {path: data}


def fields(report):
    return {tuple(key for key in path if isinstance(key, str)) for path in leaves(report)}


@each_run
def test_no_evidence_is_lost_in_reading(run):
    saved = leaves(json.loads((run / "snapshot.json").read_text()))

    read = leaves(json.loads(msgspec.json.encode(load_snapshot(run))))

    assert saved.items() <= read.items()


@each_run
def test_the_report_keeps_its_fields_its_cause_and_its_lines(run):
    then = json.loads((run / "report.json").read_text())

    now = json.loads(render(diagnose(load_snapshot(run))))

    assert fields(then) <= fields(now)
    assert now["verdict"] == then["verdict"]
    assert now["findings"][0]["rule"] == then["findings"][0]["rule"]
    assert now["findings"][0]["locations"][:2] == then["findings"][0]["locations"][:2]


def test_no_evidence_of_the_recorded_hangs_is_lost_in_reading():
    files = sorted(RUNS[0].with_name("format-1-hangs").glob("*.json.gz"))
    assert files
    for file in files:
        saved = gzip.decompress(file.read_bytes())

        read = msgspec.json.encode(msgspec.json.decode(saved, type=Snapshot))

        assert json.loads(read) == json.loads(saved), file.name
