"""Runs hangdoctor on real jobs from Windows's Python, and checks each outcome. `scripts/wine/run` starts it."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]
HANGDOCTOR = [sys.executable, "-m", "hangdoctor"]
PATIENCE_S = 600
# The grandchild's parent is gone before hangdoctor first looks, so only the Job Object can know of it.
ORPHANING = """\
import subprocess, sys, threading
sleeper = "import threading; threading.Event().wait()"
parent = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {sleeper!r}])"
subprocess.run([sys.executable, "-c", parent], check=True)
threading.Event().wait()
"""


def run(folder, *words):
    """Return the exit status, the JSON report, and the Python processes that were left."""
    before = set(psutil.pids())
    status = subprocess.run([*HANGDOCTOR, "run", "--report-dir", folder, *words], timeout=PATIENCE_S).returncode
    left = [psutil.Process(pid) for pid in set(psutil.pids()) - before]
    left = [process for process in left if "python" in "".join(process.cmdline()[:1]).lower()]
    for process in left:
        process.kill()
    return status, json.loads(Path(folder, "report.json").read_text(encoding="utf-8")), left


def assert_points_at_marked_line(finding, program):
    lines = program.read_text().splitlines()
    assert any("# <- here" in lines[place["line"] - 1] for place in finding["locations"][:3]), finding["locations"]


def check(folder):
    assert subprocess.run([*HANGDOCTOR, "check"], timeout=PATIENCE_S).returncode == 0


def exit_status(folder):
    for code in (0, 3, 0xC0000005):
        program = f"import ctypes; ctypes.windll.kernel32.ExitProcess({code})"
        assert run(folder, "--", sys.executable, "-c", program)[0] == code


def orphan(folder):
    status, report, left = run(folder, "--stall-timeout=5", "--on-hang=kill", "--", sys.executable, "-c", ORPHANING)
    assert (status, report["verdict"], left) == (124, "hang", [])


def hung_loader(folder):
    program = REPOSITORY / "scripts/wine/hung_loader.py"
    # Behind a shell, as a virtual environment's python.exe is behind a launcher.
    command = ["cmd", "/c", sys.executable, str(program)]
    status, report, left = run(folder, "--stall-timeout=15", "--on-hang=kill", "--", *command)
    assert (status, report["verdict"], left) == (124, "hang", [])
    assert report["findings"][0]["rule"] == "lock-cycle"
    assert_points_at_marked_line(report["findings"][0], program)
    again = subprocess.run([*HANGDOCTOR, "report", folder, "--format=json"], capture_output=True, timeout=PATIENCE_S)
    found = json.loads(again.stdout)["findings"]
    assert found == report["findings"], (found, report["findings"])


def advice(folder, rule, file):
    program = REPOSITORY / "scenarios" / rule / file
    status, report, left = run(folder, str(program))
    assert (status, report["verdict"], left) == (0, "ok", [])
    assert_points_at_marked_line({finding["rule"]: finding for finding in report["findings"]}[rule], program)


TRIALS = {
    "check": check,
    "exit-status": exit_status,
    "orphan": orphan,
    "hung-loader": hung_loader,
    "worker-respawn": lambda folder: advice(folder, "worker-respawn", "slow.py"),
    "dataset-holds-model": lambda folder: advice(folder, "dataset-holds-model", "wrong.py"),
}

if __name__ == "__main__":
    assert sys.platform == "win32", "run this through scripts/wine/run, or on Windows"
    for name in sys.argv[1:] or TRIALS:
        print(f"--- {name}", flush=True)
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            TRIALS[name](scratch)
        print(f"--- {name}: passed in {time.monotonic() - began:.0f} s", flush=True)
