"""The snapshots that scripts/record_variants.py keeps beside each hanging program of tests/variants."""

import gzip
from pathlib import Path

import msgspec

from hangdoctor.model.snapshot import Snapshot
from hangdoctor.render.terminal import render
from hangdoctor.report.diagnosis import diagnose

PROGRAMS = Path(__file__).parents[1] / "variants" / "programs"
RECORDED = sorted(file.parent for file in PROGRAMS.glob("*/snapshot.json.gz"))
PINNED_REPORT = "report.txt"


def recorded(program):
    return msgspec.json.decode(gzip.decompress((program / "snapshot.json.gz").read_bytes()), type=Snapshot)


def rendered_report(program):
    return render(diagnose(recorded(program)), width=100)
