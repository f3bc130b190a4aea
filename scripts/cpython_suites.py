"""Runs CPython's own tests of threads, queues, processes and signals, bare and under `hangdoctor run --on-hang kill`.

It lists every test whose outcome differs, and whatever hangdoctor printed, and exits 1 if there is any. The Python must
have its `test` package, as a build from source does.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

SUITES = (
    "test_threading",
    "test_queue",
    "test_multiprocessing_fork",
    "test_multiprocessing_forkserver",
    "test_multiprocessing_spawn",
    "test_concurrent_futures",
    "test_subprocess",
    "test_signal",
)
SUPERVISED = (sys.executable, "-m", "hangdoctor", "run", "--on-hang", "kill", "--")
# Some tests measure time, so on a busy machine they fail now and then, bare or not.
RETRIES = 2
LONGEST_S = 1800


def outcomes(python, suite, runner, only=()):
    """Return each test's outcome by its name, with the exit status and hangdoctor's own lines, and the output."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [*runner, python, "-m", "test", "-v", "--junit-xml", results, "--timeout", LONGEST_S, suite]
        command += [f"--match={name}" for name in only]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run([*map(str, command)], cwd=folder, text=True, errors="replace", **streams)
        cases = ElementTree.parse(results).iter("testcase") if results.exists() else ()
        found = {case.get("name"): _outcome(case) for case in cases}
    said = [line for line in done.stdout.splitlines() if line.startswith("hangdoctor:")]
    return found, done.returncode, said, done.stdout


def _outcome(case):
    return next((child.tag for child in case if child.tag in ("failure", "error", "skipped")), "passed")


def differences(python, suite, logs):
    """Return the number of tests, and a line for each difference."""
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda runner: outcomes(python, suite, runner), ((), SUPERVISED))
        (bare, bare_status, _, bare_output), (watched, status, said, output) = runs
    if logs:
        (logs / f"{suite}.bare.log").write_text(bare_output)
        (logs / f"{suite}.watched.log").write_text(output)
    if not bare or not watched:
        return len(bare), [f"no results: exit status {bare_status} bare, {status} watched", *said]
    first = differing = [name for name in {**bare, **watched} if bare.get(name) != watched.get(name)]
    for _ in range(RETRIES):
        if differing:
            bare |= outcomes(python, suite, (), differing)[0]
            watched |= outcomes(python, suite, SUPERVISED, differing)[0]
            differing = [name for name in differing if bare.get(name) != watched.get(name)]
    for name in set(first) - set(differing):
        print(f"{suite}: {name} differed once, and agreed when repeated", flush=True)
    lines = [f"{name}: {bare.get(name)} bare, {watched.get(name)} watched" for name in differing]
    if status != bare_status and not first:
        lines.append(f"exit status {bare_status} bare, {status} watched")
    # A suite that fails by itself gets a post-mortem, as any job does.
    return len(bare), lines + ([] if bare_status else said)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--python", default=sys.executable, help="the Python whose tests are run")
    parser.add_argument("--logs", type=Path, help="a folder for each run's output")
    options = parser.parse_args()
    if subprocess.run([options.python, "-c", "import test.test_queue"], capture_output=True).returncode:
        sys.exit(f"{options.python} has no `test` package. Give one that was built from source with --python.")
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    # A shell starts a background command with SIGINT ignored, and the tests would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    total = 0
    for suite in options.suites:
        count, lines = differences(options.python, suite, options.logs)
        print(f"{suite}: {count} tests, {len(lines)} differences", *lines, sep="\n  ", flush=True)
        total += len(lines)
    sys.exit(1 if total else 0)


if __name__ == "__main__":
    main()
