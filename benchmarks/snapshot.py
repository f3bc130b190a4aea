"""A first snapshot and analysis of many stuck processes, against `py-spy dump` on each in turn."""

from collections.abc import Iterator

from benchmarks.bench import PROGRAMS, PYTHON, Bench
from benchmarks.table import Row, at_most

JOBS = (("loader", 64, "DataLoader workers"), ("plain", 64, "processes"), ("plain", 640, "processes"))


def rows(bench: Bench) -> Iterator[Row]:
    each_s = {}
    for kind, count, noun in JOBS:
        output = bench.run(PYTHON, PROGRAMS / "examine.py", kind, count).output
        spy_s, spy_cpu_s, own_s, own_cpu_s = map(float, output.split())
        each_s[kind, count] = own_s / count
        baseline, result = f"py-spy: {spy_s:.2f} s ({spy_cpu_s:.2f} s CPU)", f"{own_s:.2f} s ({own_cpu_s:.2f} s CPU)"
        yield Row(f"Snapshot and analysis, {count} {noun}", baseline, result, "no slower", own_s <= spy_s)
    few_ms, many_ms = each_s["plain", 64] * 1e3, each_s["plain", 640] * 1e3
    row = at_most("The same per process, at 640", f"at 64: {few_ms:.1f} ms", many_ms, 1.25 * few_ms, "ms")
    yield row._replace(target="linear (within 25%)")
