"""The saving that worker-respawn predicts for its scenario, beside what the fixed twin really saves.

Run on an idle machine: python benchmarks/respawn.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from hangdoctor.rules.worker_respawn import saving_s
from hangdoctor.supervise.store import find_snapshots, load_snapshot

SCENARIO = Path(__file__).resolve().parents[1] / "scenarios/worker-respawn"


def loader_of(program):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "hangdoctor", "run", "--report-dir", folder, SCENARIO / program]
        subprocess.run(command, check=True, capture_output=True)
        (saved,) = find_snapshots(Path(folder))
        (loader,) = load_snapshot(saved).loaders
        return loader


def main():
    pairs = [(loader_of("slow.py"), loader_of("fixed.py")) for _ in range(3)]
    for slow, fixed in pairs:
        print(f"predicted {saving_s(slow):.1f} s, saved {slow.run_s - fixed.run_s:.1f} s")
    errors = [saving_s(slow) / (slow.run_s - fixed.run_s) - 1 for slow, fixed in pairs]
    print(f"median error: {median(errors):+.0%}")


if __name__ == "__main__":
    main()
