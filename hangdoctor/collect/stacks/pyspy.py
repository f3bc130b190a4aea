"""Python stacks from py-spy, taken without pausing the process."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress

import msgspec

from hangdoctor.collect.stacks import PY_SPY_VARIABLE
from hangdoctor.collect.stacks.raw import RawFrame, RawThread, shortened
from hangdoctor.redact import mask_message

DEADLINE_S = 10.0
_REREADS = 3
_BOTTOM = re.compile(r"<module>|bootstrap|_run_module_as_main")
_KILLED = -9
# Asked now: the first call to sysconfig is not safe on several threads at once.
_SCRIPTS = sysconfig.get_path("scripts")


class NoStacks(Exception):
    """Says in a few words why a process's stacks could not be read."""


class _Variable(msgspec.Struct):
    name: str
    addr: int


class _Frame(msgspec.Struct):
    name: str
    filename: str
    line: int
    locals: list[_Variable] | None = None


class _Thread(msgspec.Struct):
    thread_id: int
    frames: list[_Frame]
    thread_name: str | None = None
    os_thread_id: int | None = None
    owns_gil: bool = False


def executable() -> str | None:
    """Return py-spy's path. Under pipx it is beside this interpreter and not on PATH."""
    if chosen := os.environ.get(PY_SPY_VARIABLE):
        return chosen
    folders = [_SCRIPTS, os.path.dirname(sys.executable), os.path.dirname(sys.argv[0])]
    return shutil.which("py-spy", path=os.pathsep.join(filter(None, folders))) or shutil.which("py-spy")


def dump(pid: int, deadline_s: float = DEADLINE_S) -> list[RawThread]:
    """Return the Python threads of a process, or raise NoStacks."""
    threads = _dump_any(pid, deadline_s)
    for _ in range(_REREADS):
        if not any(map(_looks_torn, threads)):
            break
        with suppress(NoStacks):
            threads = _dump_any(pid, deadline_s)
    return threads


def _looks_torn(thread: RawThread) -> bool:
    """A thread that runs Python while it is read can return from under the reader, which cuts its stack short."""
    return thread.holds_gil and not any(_BOTTOM.search(frame.function) for frame in thread.frames[-2:])


def _dump_any(pid: int, deadline_s: float) -> list[RawThread]:
    try:
        return _dump(pid, deadline_s, ["--locals"])
    except NoStacks as error:
        # A running process can change under the read, and variables are the most likely part to.
        if isinstance(error.__cause__, subprocess.SubprocessError | OSError):
            raise
        return _dump(pid, deadline_s, [])


def _dump(pid: int, deadline_s: float, options: list[str]) -> list[RawThread]:
    if (program := executable()) is None:
        raise NoStacks("py-spy is not installed (pip install py-spy)")
    command = [program, "dump", "--nonblocking", "--json", *options, "--pid", str(pid)]
    try:
        # Its own session keeps the terminal's Ctrl-C from it.
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=deadline_s, start_new_session=True
        )
    except subprocess.TimeoutExpired as error:
        raise NoStacks(f"py-spy gave no answer in {deadline_s:g} s") from error
    except OSError as error:
        raise NoStacks(f"py-spy could not start ({error.strerror}: {program})") from error
    if done.returncode == _KILLED:
        # As hangdoctor does when it exits. A second try would outlive it.
        raise NoStacks("py-spy was killed") from subprocess.SubprocessError()
    try:
        threads = msgspec.json.decode(done.stdout.decode(errors="replace"), type=list[_Thread])
    except msgspec.DecodeError:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0] or f"status {done.returncode}"
        raise NoStacks(f"py-spy failed ({mask_message(reason, 120)})") from None
    return [
        RawThread(
            thread.thread_id,
            thread.os_thread_id,
            thread.thread_name or "",
            thread.owns_gil,
            shortened([_raw(frame) for frame in thread.frames]),
        )
        for thread in threads
    ]


def _raw(frame: _Frame) -> RawFrame:
    variables = {variable.name: variable.addr for variable in frame.locals or ()}
    return RawFrame(frame.name, frame.filename.replace("\\", "/"), frame.line, variables)
