"""What `hangdoctor run` adds before a job's first line and after its last, and what `import hangdoctor` costs."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.bench import HANGDOCTOR, PYTHON, Bench
from benchmarks.table import Row, at_most

ROUNDS = 7
JOB = "import time; print(time.monotonic()); time.sleep(0.6); print(time.monotonic())"
IMPORT = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"


def rows(bench: Bench) -> Iterator[Row]:
    torch_s = median(bench.run(PYTHON, "-c", "import torch").wall_s for _ in range(3))
    (bench.folder / "brief.py").write_text(JOB)
    rounds = [(*_margins(bench, PYTHON), *_margins(bench, *HANGDOCTOR, "run")) for _ in range(ROUNDS)]
    bare_start_s, bare_exit_s, start_s, exit_s = map(median, zip(*rounds, strict=True))
    added_s = start_s - bare_start_s
    row = at_most("Added start-up", f"`import torch`: {torch_s:.2f} s", 100 * added_s / torch_s, 10, "%")
    yield row._replace(result=f"{added_s * 1e3:.0f} ms, {row.result}")
    yield Row("Added at exit", f"{bare_exit_s * 1e3:.0f} ms", f"{(exit_s - bare_exit_s) * 1e3:.0f} ms")
    json_s, own_s = (
        median(float(bench.run(PYTHON, "-c", IMPORT.format(module)).output) for _ in range(ROUNDS))
        for module in ("json", "hangdoctor")
    )
    yield at_most("`import hangdoctor`", f"`import json`: {json_s * 1e3:.1f} ms", own_s * 1e3, 5, "ms")


def _margins(bench: Bench, *runner: str) -> tuple[float, float]:
    began = time.monotonic()
    first, last = map(float, bench.run(*runner, "brief.py").output.split())
    return first - began, time.monotonic() - last
