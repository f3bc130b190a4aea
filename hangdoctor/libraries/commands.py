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
