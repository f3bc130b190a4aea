"""Finds what each process of a job was started to run, which shows the installed packages that are the user's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from hangdoctor.collect.probe_reader.history import ProcessRecords, Start
from hangdoctor.libraries.commands import Program, program_in, program_of
from hangdoctor.libraries.paths import installed_at, is_known_package, is_library_file
from hangdoctor.probe.installed import entry_point_package
from hangdoctor.source.user_code import Clues

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


class Launch(NamedTuple):
    """A program that a process ran. After an exec, one process has several."""

    pid: int
    parent: int | None
    program: Program
    cwd: str


def read_clues(members: Iterable[psutil.Process], all_records: Iterable[ProcessRecords]) -> Clues:
    """Return the clues of live processes, and of those that the probe saw start, which may be gone or retitled."""
    return clues_from([*_live(members), *_recorded(all_records)])


def clues_from(launches: Sequence[Launch]) -> Clues:
    """Return the clues of a job's launches. Shells and launchers need no parsing: what they start is among these."""
    packages = {(program, cwd): _package(program, cwd) for program, cwd in {(x.program, x.cwd) for x in launches}}
    parents = {launch.pid: launch.parent for launch in launches}
    users = {launch.pid for launch in launches if _is_users(launch, packages[launch.program, launch.cwd])}
    programs, subprograms, places = set(), set(), set()
    for launch in launches:
        package = packages[launch.program, launch.cwd]
        if not users.isdisjoint(_ancestors(launch.pid, parents)):
            subprograms.add(package)
        elif any(launch.program):
            programs.add(package)
            places |= {launch.cwd, _script(launch.program, launch.cwd)}
    return Clues(_unknown(programs), _unknown(subprograms), frozenset(places - {""}))


def _live(members: Iterable[psutil.Process]) -> Iterator[Launch]:
    for member in members:
        with suppress(psutil.Error, OSError):
            program, cwd = program_of(member.cmdline()), ""
            with suppress(psutil.Error, OSError):
                cwd = member.cwd() if any(program) else ""
            yield Launch(member.pid, member.ppid(), program, cwd.replace("\\", "/"))


def _recorded(all_records: Iterable[ProcessRecords]) -> Iterator[Launch]:
    for records in all_records:
        if start := records.log.one("start", Start):
            yield Launch(records.pid, records.counters.parent, program_in(start.program), start.cwd.replace("\\", "/"))


def _script(program: Program, cwd: str) -> str:
    if not program.script or _ABSOLUTE.match(program.script):
        return program.script
    return posixpath.normpath(posixpath.join(cwd, program.script))


def _package(program: Program, cwd: str) -> str:
    """Return the top-level package that a program runs. Empty for a plain script."""
    if not (script := _script(program, cwd)):
        return program.package
    # The path may be that of a package with a `__main__.py`.
    found = installed_at(script) or installed_at(f"{script}/")
    return found.package if found else entry_point_package(script)


def _is_users(launch: Launch, package: str) -> bool:
    if package:
        return not is_known_package(package)
    return bool(launch.program.script) and not is_library_file(_script(launch.program, launch.cwd))


def _ancestors(pid: int, parents: dict[int, int | None]) -> set[int]:
    found = {pid}
    current = pid
    # A reused pid can close a loop.
    while (parent := parents.get(current)) and parent not in found:
        found.add(current := parent)
    return found - {pid}


def _unknown(packages: set[str]) -> frozenset[str]:
    return frozenset(package for package in packages if package and not is_known_package(package))
