"""The whole report on each recorded snapshot is kept as text, so that a change in the analysis shows as a diff.

After a change that is meant, run `python -m scripts.pin_reports` and read the diff.
"""

import pytest

from tests.support.recordings import PINNED_REPORT, RECORDED, rendered_report


@pytest.mark.parametrize("program", RECORDED, ids=lambda program: program.name)
def test_the_report_is_the_pinned_one(program):
    assert rendered_report(program) == (program / PINNED_REPORT).read_text(encoding="utf-8")
