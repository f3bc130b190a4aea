"""Runs the hanging programs of tests/variants under hangdoctor, and keeps their snapshots for the rules' tests.

Usage: python scripts/record_variants.py [NAME...]    With no name, those that have no snapshot yet.
"""

import gzip
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAMS = REPOSITORY / "tests/variants/programs"
SNAPSHOT = "snapshot.json.gz"


def record(program: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(program, Path(scratch, "job").resolve())
        shutil.copy(PROGRAMS.parent / "runkit.py", folder)
        timers = ["--stall-timeout", "5", "--max-time", "3m", "--on-hang", "kill", "--report-dir", "../reports"]
        command = [sys.executable, "-m", "hangdoctor", "run", *timers, "train.py"]
        quiet = subprocess.DEVNULL
        # Its input stays open and silent, as under a scheduler.
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as run:
            if (status := run.wait()) != 124:
                return f"{program.name}: ended with status {status}, so nothing was recorded"
        text = next(Path(scratch, "reports").glob("*/snapshot.json")).read_text()
    for here, neutral in ((folder, "/job"), (sys.prefix, "/venv"), (sys.base_prefix, "/usr"), (REPOSITORY, "/source")):
        text = text.replace(str(here), neutral)
    # A fork server's command line holds all of sys.path, cut short.
    text = re.sub(r'(forkserver import main)[^"]*', r"\1", text)
    (program / SNAPSHOT).write_bytes(gzip.compress(text.encode(), mtime=0))
    return f"{program.name}: recorded"


if __name__ == "__main__":
    missing = [
        p for p in sorted(PROGRAMS.iterdir()) if not p.name.startswith("healthy") and not (p / SNAPSHOT).exists()
    ]
    with ThreadPoolExecutor(3) as pool:
        for outcome in pool.map(record, [PROGRAMS / name for name in sys.argv[1:]] or missing):
            print(outcome, flush=True)
