"""Writes the report on each recorded snapshot beside it. Usage: python -m scripts.pin_reports"""

from tests.support.recordings import PINNED_REPORT, RECORDED, rendered_report

if __name__ == "__main__":
    for program in RECORDED:
        (program / PINNED_REPORT).write_text(rendered_report(program), encoding="utf-8")
