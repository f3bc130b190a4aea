"""The saving that worker-respawn predicts for its scenario, beside what the fixed twin really saves."""

import subprocess
from collections.abc import Iterator

from benchmarks.bench import HANGDOCTOR, REPOSITORY, Bench
from benchmarks.table import Row
from hangdoctor.model.dataloader import Loader
from hangdoctor.rules.dataloader.worker_respawn import saving_s
from hangdoctor.store import find_snapshots, load_snapshot


def rows(bench: Bench) -> Iterator[Row]:
    slow, fixed = _loader_of(bench, "slow"), _loader_of(bench, "fixed")
    predicted_s, saved_s = saving_s(slow), slow.run_s - fixed.run_s
    error = predicted_s / saved_s - 1
    result = f"{predicted_s:.1f} s ({error:+.0%})"
    yield Row(
        "Saving that `worker-respawn` predicts", f"real: {saved_s:.1f} s", result, "within 25%", abs(error) <= 0.25
    )


def _loader_of(bench: Bench, name: str) -> Loader:
    program, folder = REPOSITORY / f"scenarios/worker-respawn/{name}.py", bench.folder / f"respawn-{name}"
    bench.run(*HANGDOCTOR, "run", "--report-dir", folder, program, stderr=subprocess.DEVNULL)
    (saved,) = find_snapshots(folder)
    (loader,) = load_snapshot(saved).loaders
    return loader
