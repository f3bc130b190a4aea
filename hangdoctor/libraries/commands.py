"""What a command line says about a process. A watched process imports this, so it must not load the registry."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_INTERPRETER = re.compile(r"(?i)(python|pypy)[\d.]*[tw]?(\.exe)?")
# Any switches, then one of the interpreter's options that take a value.
_VALUED_OPTION = re.compile(r"-[a-zA-Z]*?([cmWX])(.*)", re.DOTALL)
_VALUED_LONG_OPTION = "--check-hash-based-pycs"
# Debuggers and profilers that run `-m MODULE` in their own process. A launcher's ranks have commands of their own.
_RUNS_MODULES = frozenset({"cProfile", "coverage", "debugpy", "ipdb", "memray", "pdb", "profile", "pyinstrument"})
_JOB_HOST = re.compile(r"hangdoctor|jupyter|supervisord|salt-minion|ansible")
_SPAWNED = re.compile(r"multiprocess(ing)?[.-](spawn|fork|resource_tracker)")
_SHARED_SERVERS = (".resource_tracker import main", ".forkserver import main")
_SHELL = re.compile(r"(ba|da|k|z|a|c|tc|fi)?sh(\.exe)?")
_SHELL_TEXT_OPTION = re.compile(r"-[a-z]*c")
_PLAIN_WORD = re.compile(r"[\w./~+-]+:?")
_SCRIPT = re.compile(r"(?!-)(?!.*://)[^=]+\.(py|sh)")
# How multiprocessing and its forks start their workers and helpers with `-c`.
_ENTRY_POINT = re.compile(r"from [\w.]{1,100} import (spawn_)?main\b")
# The short options are curl's and wget's.
_TIME_LIMIT = re.compile(r"(?i:timeout|deadline|^--(max|speed)-time|time-?limit)|^-[a-zA-Z]*[myT][\d.]*$")
LEFT_OUT = "..."


class Program(NamedTuple):
    """What an interpreter runs: a module's top-level package or a script's path, or for `-c` and stdin neither."""

    package: str = ""
    script: str = ""


def is_interpreter(path: str) -> bool:
    """Return whether a program is Python."""
    return bool(_INTERPRETER.fullmatch(_file_name(path)))


def hosts_jobs(command: Sequence[str]) -> bool:
    """Return whether a command starts jobs without being part of them."""
    return any(_JOB_HOST.match(_file_name(word)) for word in command[:3])


def is_spawned(command: Sequence[str]) -> bool:
    """Return whether multiprocessing wrote a command, for a worker or for a helper of its own."""
    return bool(_SPAWNED.search(" ".join(command)))


def is_shared_server(command: Sequence[str]) -> bool:
    """Return whether a command is one that multiprocessing starts when first needed, and that later users share."""
    return any(server in word for word in command for server in _SHARED_SERVERS)


def has_time_limit(command: Sequence[str]) -> bool:
    """Return whether a program's name or options seem to bound how long it waits."""
    return any(_TIME_LIMIT.search(word) for word in command[:200] if len(word) < 100 and "://" not in word)


def naming_words(command: Sequence[str]) -> list[str]:
    """Return the words that say what a command runs: its program, and its script or module. `...` is for the others."""
    words = list(filter(None, command))
    if not words:
        return []
    if " " in words[0] and not _is_path(words[0], is_alone=len(words) == 1):
        # A title that the process gave itself, often a whole command line.
        words[:1] = words[0].split() or [""]
    if "=" in _file_name(words[0]):
        return [LEFT_OUT]
    kept = {0: words[0]}
    if is_interpreter(words[0]):
        kept |= _run_by_python(words)
    elif _SHELL.fullmatch(_file_name(words[0])):
        kept |= _run_by_shell(words)
    # The script behind a launcher such as torchrun.
    scripts = (position for position, word in enumerate(words) if _SCRIPT.fullmatch(word))
    if "-c" not in kept.values() and (script := next(scripts, None)):
        kept[script] = words[script]
    named = [kept.get(position, LEFT_OUT) for position in range(len(words))]
    return [word for word, before in zip(named, ["", *named]) if word != LEFT_OUT or before != LEFT_OUT]  # noqa: B905


def _is_path(word: str, is_alone: bool) -> bool:
    if word.lower().endswith(".exe") or is_interpreter(word):
        return " -" not in word
    return not is_alone and word.startswith("/") and " " not in _file_name(word)


def _run_by_python(words: list[str]) -> dict[int, str]:
    """Return the words that name an interpreter's script or module, by their position."""
    position = 1
    while position < len(words) and words[position].startswith("-") and words[position] != "-":
        option = _VALUED_OPTION.fullmatch(words[position])
        value_at = position + bool((option and not option[2]) or words[position] == _VALUED_LONG_OPTION)
        if option and option[1] == "c":
            entry_point = _ENTRY_POINT.search(" ".join(words[position:]))
            return {position: "-c"} | ({value_at: entry_point[0]} if entry_point else {})
        if option and option[1] == "m":
            return dict(enumerate(words[position : value_at + 1], position))
        position = value_at + 1
    return dict(enumerate(words[position : position + 1], position))


def _run_by_shell(words: list[str]) -> dict[int, str]:
    """Return the words that name a shell's script, or the first program of its text, by their position."""
    for position, word in enumerate(words[1:-1], 1):
        if _SHELL_TEXT_OPTION.fullmatch(word):
            first, *others = words[position + 1].split(maxsplit=1) or [""]
            text = f"{first} {LEFT_OUT}" if others else first
            return {position: "-c", position + 1: text if _PLAIN_WORD.fullmatch(first) else LEFT_OUT}
        if not word.startswith("-"):
            break
    return {1: words[1]} if words[1:] and _PLAIN_WORD.fullmatch(words[1]) and words[1][0] != "-" else {}


def program_of(command: Sequence[str]) -> Program:
    """Return what a command runs, which is nothing unless it starts with an interpreter."""
    return program_in(command[1:]) if command and is_interpreter(command[0]) else Program()


def program_in(arguments: Sequence[str]) -> Program:
    """Return what an interpreter runs, given its arguments."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            return _behind_runner(Program(script=word.replace("\\", "/")), list(words))
        if word == "-":
            break
        if word == _VALUED_LONG_OPTION:
            next(words, "")
        elif option := _VALUED_OPTION.fullmatch(word):
            letter, value = option[1], option[2] or next(words, "")
            if letter == "c":
                break
            if letter == "m":
                return _behind_runner(Program(value.partition(".")[0]), list(words))
    return Program()


def _behind_runner(program: Program, arguments: list[str]) -> Program:
    is_runner = (program.package or _file_name(program.script)) in _RUNS_MODULES
    for position, word in enumerate(arguments if is_runner else ()):
        if word == "-m" or word.endswith(".py"):
            return program_in(arguments[position:])
    return program


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def program_name(command: Sequence[str]) -> str:
    """Return a short name for a command: its script, its module or its program."""
    words = list(map(_file_name, command))
    module = words[words.index("-m") + 1 :][:1] if "-m" in words[:3] else []
    return next(iter([*(word for word in words if word.endswith(".py")), *module, *words]), "the job")
