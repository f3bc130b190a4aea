"""What the pytest plugin costs per test, and what `import hangdoctor` costs. Run: python benchmarks/pytest_plugin.py"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS, ROUNDS = 2000, 7
MODES = {"absent": ["-p", "no:hangdoctor"], "off": [], "on": ["--hangdoctor"]}


def run_suite(folder: str, flags: list[str]) -> tuple[float, float]:
    """Return the seconds on the clock, and the CPU seconds of pytest itself."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", "-q", *flags], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def import_seconds() -> float:
    code = "from time import perf_counter as now; start = now(); import hangdoctor; print(now() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_trivial.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(TESTS)))
        # The modes take turns, so that a change in load falls on all of them.
        rounds = [{mode: run_suite(folder, flags) for mode, flags in MODES.items()} for _ in range(ROUNDS)]
    best = {mode: [min(times[mode][kind] for times in rounds) for kind in (0, 1)] for mode in MODES}
    print(f"{TESTS} trivial tests, best of {ROUNDS}, start-up included")
    for mode, (wall, cpu) in best.items():
        added = [1000 * (ours - bare) / TESTS for ours, bare in zip((wall, cpu), best["absent"], strict=True)]
        print(f"  {mode:6}  {wall:.2f} s, CPU {cpu:.2f} s; per test {added[0]:+.3f} ms, CPU {added[1]:+.3f} ms")
    print(f"import hangdoctor: {1000 * min(import_seconds() for _ in range(ROUNDS)):.2f} ms")


if __name__ == "__main__":
    main()
