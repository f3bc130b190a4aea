"""Turns `train.py ARGS`, `-m MODULE ARGS` or `-- COMMAND` into the command line to start."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Sequence


def job_command(words: Sequence[str], *, module: bool, verbatim: bool, python: str | None) -> list[str]:
    """Return the command line, or raise OSError for a missing script. `verbatim` words followed `--`."""
    first = words[0]
    if not first:
        raise FileNotFoundError(errno.ENOENT, "the command is empty")
    if module:
        return [python or meant_python(), "-m", *words]
    if first.lower().endswith((".py", ".pyw", ".pyz")):
        # `-- tool.py` may be a program with a #! line of its own.
        if not (verbatim and _on_path(first)):
            if not os.path.exists(first):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), first)
            return [python or meant_python(), *words]
    elif not verbatim and (os.path.isfile(os.path.join(first, "__main__.py")) or (python and os.path.isfile(first))):
        return [python or meant_python(), *words]
    return list(words)


def meant_python() -> str:
    """Return the interpreter for a script: `python` on PATH, unless the way hangdoctor was started names another."""
    # `some/python -m hangdoctor` names that Python.
    if os.path.basename(sys.argv[0]) == "__main__.py":
        return sys.executable
    # `.venv/bin/hangdoctor` with no environment active names .venv's, unless that lacks torch, as one of pipx does.
    folders = [os.path.realpath(folder) for folder in os.get_exec_path()]
    reached_by_path = os.path.realpath(os.path.dirname(sys.executable)) not in folders
    if reached_by_path and not os.environ.get("VIRTUAL_ENV") and _has_torch():
        return sys.executable
    return _on_path("python", "python3") or sys.executable


def _has_torch() -> bool:
    from importlib.machinery import PathFinder

    return PathFinder.find_spec("torch") is not None


def _on_path(*names: str) -> str | None:
    # Not shutil.which, whose imports would delay every job.
    for folder in os.get_exec_path():
        for name in names:
            path = name if os.path.dirname(name) else os.path.join(folder, name)
            path += ".exe" if sys.platform == "win32" else ""
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None
