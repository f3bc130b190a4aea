"""What the pytest plugin adds to each test."""

from collections.abc import Iterator

from benchmarks.bench import PYTHON, Bench
from benchmarks.table import Row

TESTS, ROUNDS = 2000, 3
MODES = {"absent": ["-p", "no:hangdoctor"], "installed but off": [], "on": ["--hangdoctor"]}


def rows(bench: Bench) -> Iterator[Row]:
    (bench.folder / "test_trivial.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(TESTS)))
    command = (PYTHON, "-m", "pytest", "-q", "test_trivial.py")
    # The modes take turns, so that a change in load falls on all of them.
    rounds = [{mode: bench.run(*command, *flags).wall_s for mode, flags in MODES.items()} for _ in range(ROUNDS)]
    each_ms = {mode: 1e3 * min(times[mode] for times in rounds) / TESTS for mode in MODES}
    bare_ms = each_ms.pop("absent")
    for mode, own_ms in each_ms.items():
        yield Row(f"Added per test, pytest plugin {mode}", f"{bare_ms:.2f} ms", f"{own_ms - bare_ms:+.2f} ms")
