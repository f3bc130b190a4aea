"""The one table that every benchmark adds its rows to."""

from collections.abc import Iterable
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table


class Row(NamedTuple):
    measure: str
    baseline: str
    result: str
    target: str = ""
    # None for a figure that has no target.
    met: bool | None = None


def at_most(measure: str, baseline: str, value: float, limit: float, unit: str, digits: int = 1) -> Row:
    unit = unit if unit.startswith("%") else f" {unit}"
    return Row(measure, baseline, f"{value:.{digits}f}{unit}", f"{limit:g}{unit}", value <= limit)


def print_table(rows: Iterable[Row]) -> None:
    """Print in Markdown, as docs/performance.md has it."""
    table = Table("Measure", "Baseline", "Result", "Target", "Met", box=box.MARKDOWN)
    for *cells, met in rows:
        table.add_row(*cells, {True: "yes", False: "NO", None: ""}[met])
    Console(width=240, markup=False).print(table)
