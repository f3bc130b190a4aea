"""Real jobs for tests: a readiness handshake, and clean-up of everything that they start."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]
HANGDOCTOR = [sys.executable, "-m", "hangdoctor"]
# Put before a script whose advice depends on its timing.
PRELOADED = Path(__file__).with_name("preloaded.py")
# Generous, because a passing test never waits this long and the machine may be loaded.
PATIENCE_S = 90

PRELUDE = """\
import os, signal, subprocess, sys, threading, time
def ready(name="ready"): open(f"{name}.{os.getpid()}.pid", "w").close()
def hang(name="ready"): lock = threading.Lock(); lock.acquire(); ready(name); lock.acquire()
def work_until(name="done"):
    while not os.path.exists(name): sum(range(200_000)); print(time.time(), flush=True); time.sleep(0.05)
"""


def until(condition, seconds=PATIENCE_S):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    return False


class Started(subprocess.Popen):
    """A process whose output goes to files, which no survivor can hold open against the test."""

    logs: Path

    @property
    def out(self):
        return self.logs.with_suffix(".out").read_text(errors="replace")

    @property
    def err(self):
        return self.logs.with_suffix(".err").read_text(errors="replace")

    def finish(self, seconds=PATIENCE_S):
        """Wait for the end, and return the status as a shell shows it."""
        status = self.wait(seconds)
        return status if status >= 0 else 128 - status


class Jobs:
    """Starts processes in a scratch folder, and ends them and all their descendants on exit."""

    def __init__(self, scratch):
        self.folder = Path(scratch, "job")
        self.folder.mkdir()
        self._mark = uuid.uuid4().hex
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        def swept():
            found = self.living()
            for process in found:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not found

        until(swept)
        for process in self._started:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()

    def script(self, code, name="train.py", prelude=PRELUDE):
        """Write a program that can call ready(), hang() and work_until(), and return its name."""
        (self.folder / name).write_text(prelude + textwrap.dedent(code))
        return name

    def start(self, *command, env=None, **options):
        """Start a command in a session of its own, with a silent, open stdin. `env` adds variables."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "HANGDOCTOR_"))}
        options["env"] = inherited | {"TEST_JOB_MARK": self._mark} | {k: str(v) for k, v in (env or {}).items()}
        logs = self.folder.parent / f"process-{len(self._started)}"
        with open(logs.with_suffix(".out"), "wb") as out, open(logs.with_suffix(".err"), "wb") as err:
            defaults = {"cwd": self.folder, "stdin": subprocess.PIPE, "stdout": out, "stderr": err}
            defaults |= {"start_new_session": True, "preexec_fn": _hear_the_keyboard}
            process = Started([str(word) for word in command], **defaults | options)
        process.logs = logs
        self._started.append(process)
        return process

    def python(self, code, *arguments, **options):
        """Start a program without hangdoctor."""
        return self.start(sys.executable, self.script(code), *arguments, **options)

    def hangdoctor(self, *arguments, **options):
        return self.start(*HANGDOCTOR, *arguments, **options)

    def supervise(self, code, *flags, **options):
        """Start a program under `hangdoctor run`, reporting to the folder that report() reads."""
        return self.hangdoctor("run", "--report-dir", "reports", *flags, self.script(code), **options)

    def ready(self, name="ready", count=1):
        """Wait until `count` processes have called ready(name), and return their pids."""
        until(lambda: len(list(self.folder.glob(f"{name}.*.pid"))) >= count)
        return sorted(int(path.name.split(".")[1]) for path in self.folder.glob(f"{name}.*.pid"))

    def touch(self, name="done"):
        (self.folder / name).touch()

    def report(self, folder="reports"):
        """Return the latest JSON report, or an empty dictionary while there is none."""
        path = self.folder / folder / "report.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def living(self):
        """Return the live processes that were started here, however far they have strayed."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TEST_JOB_MARK") == self._mark:
                    found |= {process, *process.children(recursive=True)}
        return [process for process in found if alive(process.pid)]


def _hear_the_keyboard():
    # A test run that a shell put in the background inherits these as ignored.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
