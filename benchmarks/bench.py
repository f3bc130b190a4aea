"""A scratch folder with hangdoctor in it as pip would install it, and the ways to run a job there."""

import compileall
import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from hangdoctor.collect.probe_reader.channel import Channel

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAMS = REPOSITORY / "benchmarks/programs"
PYTHON = sys.executable
HANGDOCTOR = (PYTHON, "-m", "hangdoctor")

Environment = dict[str, str]


class Cost(NamedTuple):
    """Of a process and of the descendants that were waited for."""

    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # A checkout may lack bytecode, or change during a long run.
        package = folder / "site/hangdoctor"
        shutil.copytree(REPOSITORY / "hangdoctor", package, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(package, quiet=1)
        self._boot = package / "probe/boot"
        self.bare: Environment = {**os.environ, "PYTHONPATH": str(package.parent)}
        # Among them, torch's that there are more workers than cores.
        self.bare["PYTHONWARNINGS"] = "ignore"
        self.bare.pop("PYTHONDONTWRITEBYTECODE", None)

    @contextlib.contextmanager
    def probed(self) -> Iterator[Environment]:
        """Give the environment of a job that has the probe and no supervisor."""
        with contextlib.closing(Channel.create()) as channel:
            paths = os.pathsep.join([str(self._boot), self.bare["PYTHONPATH"]])
            yield {**channel.environment(self.bare), "PYTHONPATH": paths}

    @contextlib.contextmanager
    def started(self, *command: object, **options: Any) -> Iterator[subprocess.Popen[Any]]:
        """Give a running command with its output piped, and end it with its descendants afterwards."""
        defaults = {"env": self.bare, "cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen([*map(str, command)], **{"text": True, **defaults, **options}) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    _end(process)

    def run(self, *command: object, check: bool = True, **options: Any) -> Cost:
        began = time.monotonic()
        with self.started(*command, **options) as process:
            cost = finish(process, began)
        if check and process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args, cost.output)
        return cost


def finish(process: subprocess.Popen[Any], began: float) -> Cost:
    """Read a process's output and wait for its end."""
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output)


def read_until(process: subprocess.Popen[str], start: str) -> str:
    """Return the next line of output that starts so."""
    for line in process.stdout or ():
        if line.startswith(start):
            return line
    raise RuntimeError(f"{process.args!r} ended before it printed {start!r}")


def tell(process: subprocess.Popen[str]) -> None:
    """Let a job that waits for a line of input go on."""
    print(file=process.stdin, flush=True)


def own_cpu_seconds(pid: int) -> float:
    """Return the CPU time of a running process and of the children that it has waited for, such as py-spy."""
    # The process's CPU clock counts nanoseconds, where procfs counts hundredths.
    times = psutil.Process(pid).cpu_times()
    return time.clock_gettime(~pid << 3 | 2) + times.children_user + times.children_system


def _end(process: subprocess.Popen[Any]) -> None:
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    # A supervisor leaves by itself once its job is gone, and removes its files.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
    process.kill()
