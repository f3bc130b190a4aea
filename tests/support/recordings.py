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
    return _load(program / "snapshot.json.gz")


def recorded_by_first_release(program):
    """Return the snapshot that format 1's first release took, or for a later program the only one."""
    saved = PROGRAMS.parents[1] / "saved" / "format-1-hangs" / f"{program.name}.json.gz"
    return _load(saved) if saved.exists() else recorded(program)


def _load(file):
    return msgspec.json.decode(gzip.decompress(file.read_bytes()), type=Snapshot)


def rendered_report(program):
    return render(diagnose(recorded(program)), width=100)
