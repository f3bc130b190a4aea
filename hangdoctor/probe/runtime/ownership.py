"""Which installed packages may be the user's own, so that their evidence is kept. The supervisor has the last word.

Nothing is looked up until a record meets an installed file, and then only once for each package.
"""

from __future__ import annotations

import sys
from os import getcwd

from .. import installed
from .patching import attempt

_COMMAND_BYTES = 1 << 16
_named: list[str] = []
# By the script that the process runs, which a spawned worker learns late, and a file or the path of its package.
_verdicts: dict[tuple[str, ...], bool] = {}


def begin(packages: str) -> None:
    """Follow the settings of another supervisor."""
    _named[:] = packages.split()
    _verdicts.clear()


def program() -> list[str]:
    """Return what this process runs, as an interpreter's arguments and without its own, which may hold secrets."""
    script = _script()
    if script != "-m":
        return [script] if script else []
    # Python 3.9 has no `orig_argv`.
    words = getattr(sys, "orig_argv", None) or installed.text_of("/proc/self/cmdline", _COMMAND_BYTES).split("\0")[:-1]
    if len(words) <= len(sys.argv):
        return []
    word = words[-len(sys.argv)]
    return ["-m", word.partition("m")[2] if word.startswith("-") else word]


def may_be_users(file: str) -> bool:
    """Return whether an installed file's package is named by the settings or the command, or came from here."""
    script = _script()
    verdict = _verdicts.get((script, file))
    if verdict is None:
        package = (script, *_split(file))
        if package not in _verdicts:
            _verdicts[package] = bool(attempt(_decide, *package))
        verdict = _verdicts[script, file] = _verdicts[package]
    return verdict


def _script() -> str:
    # For `-m` this becomes the module's path, and multiprocessing hands it on to spawned workers.
    arguments = getattr(sys, "argv", None)
    return arguments[0] if type(arguments) is list and arguments and type(arguments[0]) is str else ""


def _split(file: str) -> tuple[str, str]:
    """Return an installed file's `site-packages` and top-level package."""
    start, middle, rest = file.replace("\\", "/").rpartition("-packages/")
    package, _, inside = rest.partition("/")
    if package.endswith(".egg"):
        package = inside.partition("/")[0]
    return (start + middle, package.removesuffix(".py")) if middle else ("", "")


def _decide(script: str, folder: str, package: str) -> bool:
    if not package:
        return False
    if script == "-m":
        running = "".join(program()[1:]).partition(".")[0]
    else:
        running = _split(script)[1] or installed.entry_point_package(script)
    if package == running or package in _named:
        return True
    url, cwd = installed.origin(folder, package, by_name=True), getcwd()
    return installed.is_inside(cwd, url) or installed.is_inside(_absolute(script, cwd), url)


def _absolute(path: str, cwd: str) -> str:
    parts: list[str] = []
    for part in (path if path[:1] in "/\\" or path[1:2] == ":" else f"{cwd}/{path}").replace("\\", "/").split("/"):
        if part == "..":
            del parts[-1:]
        elif part != ".":
            parts.append(part)
    return "/".join(parts)
