"""Measures what hangdoctor costs, each figure beside its baseline. It needs Linux and an idle machine."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.table import Row, print_table

_SUPPORT = {"__main__", "bench", "table"}
_ONLY_BY_NAME = {"soak"}
_PATIENCE_S = 600


def _give_up(*_: object) -> None:
    raise TimeoutError(f"no result in {_PATIENCE_S} s")


def main() -> int:
    # A benchmark is a module here that has `rows(bench)`.
    found = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in found if name not in _SUPPORT}
    listing = "\n".join(f"  {name:15}{(module.__doc__ or '').splitlines()[0]}" for name, module in modules.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all but {', '.join(sorted(_ONLY_BY_NAME))}")
    names = parser.parse_args().names or [name for name in modules if name not in _ONLY_BY_NAME]
    if unknown := [name for name in names if name not in modules]:
        parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(modules)}")
    rows: list[Row] = []
    signal.signal(signal.SIGALRM, _give_up)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for name in dict.fromkeys(names):
            began, load = time.monotonic(), os.getloadavg()[0]
            try:
                signal.alarm(0 if name in _ONLY_BY_NAME else _PATIENCE_S)
                for row in modules[name].rows(bench):
                    print(f"{row.measure}: {row.result} ({row.baseline or 'no baseline'})", file=sys.stderr)
                    rows.append(row)
            except Exception as error:
                rows.append(Row(name, "", f"failed: {error}"[:100], met=False))
            print(f"{name}: {time.monotonic() - began:.0f} s, load {load:.1f} before it", file=sys.stderr)
    signal.alarm(0)
    print_table(rows)
    return int(any(row.met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
