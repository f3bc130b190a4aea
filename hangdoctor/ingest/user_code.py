"""Marks the frames of the user's installed packages in pasted text, where no file can be looked at."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from hangdoctor.ingest.records import Evidence
from hangdoctor.libraries.commands import Program, program_of
from hangdoctor.libraries.frames import function_of, is_standard_library
from hangdoctor.libraries.paths import installed_at, is_known_package, may_be_console_script
from hangdoctor.libraries.short_paths import top_name
from hangdoctor.model.frames import Frame

_TOP_LEVEL = "<module>"


def mark_user_code(evidence: Evidence, named: Collection[str]) -> None:
    """Correct every stack of the evidence. `named` are the packages of the `user-packages` setting."""
    if not (packages := _user_packages(evidence, named)):
        return
    for dump in evidence.dumps:
        dump.threads = [replace(thread, frames=tuple(marked(thread.frames, packages))) for thread in dump.threads]
    for trace in evidence.traces:
        trace.frames, trace.user_packages = marked(trace.frames, packages), packages


def _user_packages(evidence: Evidence, named: Collection[str]) -> frozenset[str]:
    """Return the named packages, and those that the text's commands and stacks show the job to run."""
    commands = [program_of(dump.command) for dump in evidence.dumps]
    stacks = [thread.frames for dump in evidence.dumps for thread in dump.threads]
    programs = [*commands, *map(_program_shown, [*stacks, *(trace.frames for trace in evidence.traces)])]
    scripts = {program.script for program in programs if program.script}
    # Beside a script of the user's, a package that is run is more likely a library's helper.
    if any(script.endswith(".py") and not installed_at(script) for script in scripts):
        return frozenset(named)
    run = {program.package for program in programs} | {found.package for found in map(installed_at, scripts) if found}
    return frozenset(named).union(package for package in run if package and not is_known_package(package))


def marked(frames: Sequence[Frame], packages: Collection[str]) -> list[Frame]:
    """Return a stack in which those packages are the user's, and a console script that calls one of them is not."""
    result = list(frames)
    for depth, frame in enumerate(frames):
        if not frame.native and _package(frame) in packages:
            result[depth] = replace(frame, user=True)
        elif depth and _is_console_script(frame) and _package(frames[depth - 1]) in packages:
            result[depth] = replace(frame, user=False)
    return result


def _program_shown(frames: Sequence[Frame]) -> Program:
    """Return the program whose top level a stack starts in, past runpy and multiprocessing."""
    outer = (f for f in reversed(frames) if not f.native and (f.user or not is_standard_library(f.file)))
    first, second = next(outer, None), next(outer, None)
    if first is None or function_of(first) != _TOP_LEVEL:
        return Program()
    if second and _is_console_script(first):
        return Program(_package(second))
    # A short path does not say whether it is installed.
    return Program() if top_name(first.file) and "/" in first.file else Program(script=first.file)


def _is_console_script(frame: Frame) -> bool:
    only_calls = not frame.source or frame.source.startswith("sys.exit(")
    return may_be_console_script(frame.file) and function_of(frame) == _TOP_LEVEL and only_calls


def _package(frame: Frame) -> str:
    found = installed_at(frame.file)
    return found.package if found else top_name(frame.file)
