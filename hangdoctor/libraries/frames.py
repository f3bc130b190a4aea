"""Recognises frames by module and function name, whatever the version, platform or installation."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from functools import lru_cache

from hangdoctor.libraries import registry
from hangdoctor.libraries.calls import MATCHES_REGEX
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.waits import Op, Role

Frames = tuple[Frame, ...]

# The first form that fits wins, since a package may have a folder `lib` of its own.
_INSTALLED = re.compile(r"^(?:.*/(?:site|dist)-packages|.*/lib(?:64)?/(?:python|pypy)\d[\d.]*t?|.*/[Ll]ib)/")


@lru_cache(maxsize=8192)
def original_name(name: str) -> str:
    """Return a dotted name with any copy of a library, such as `multiprocess`, replaced by its original."""
    for start, own in registry.ALIASES:
        name = start.sub(own, name)
    return name


@lru_cache(maxsize=8192)
def module_of_file(file: str) -> str:
    """Return the dotted module of a library's file."""
    if file.startswith("<frozen "):
        return file.removeprefix("<frozen ").removesuffix(">")
    return original_name(_INSTALLED.sub("", file).removesuffix(".py").removesuffix("/__init__").replace("/", "."))


def module_of(frame: Frame) -> str:
    """Return a library frame's dotted module; empty for the user's code and for native frames."""
    return "" if frame.user or frame.native else frame.module or module_of_file(frame.file)


def package_of_file(file: str) -> str:
    return module_of_file(file).partition(".")[0]


def is_standard_library(file: str) -> bool:
    return "-packages/" not in file and package_of_file(file) in sys.stdlib_module_names


def package_of(frame: Frame) -> str:
    return module_of(frame).partition(".")[0]


def is_third_party(frame: Frame) -> bool:
    """Return whether a Python frame is a library's, and that is not the standard library or a copy of part of it."""
    package = package_of(frame)
    return package.isidentifier() and package not in sys.stdlib_module_names and package != "hangdoctor"


def short_path(frame: Frame) -> str:
    """Return a library file's path from its package on."""
    return _INSTALLED.sub("", frame.file)


def function_of(frame: Frame) -> str:
    """Return the bare function name. Python 3.11 and later qualify it with its class."""
    return frame.function.rpartition(".")[2]


def site(frame: Frame) -> str:
    """Return `module:function`, the form in which a library's description names a frame."""
    if frame.module:
        return f"{frame.module}:{function_of(frame)}"
    return _site("" if frame.user or frame.native else frame.file, frame.function)


def is_at(frame: Frame, place: Place) -> bool:
    return place in _places(site(frame))


def find(frames: Iterable[Frame], place: Place) -> Frame | None:
    """Return the innermost frame that is at a place."""
    return next((frame for frame in frames if is_at(frame, place)), None)


def role_at(frame: Frame) -> Role | None:
    """Return the role that a library gives the threads which run through this frame."""
    return _role(site(frame))


def waiting_frames(frames: Frames) -> list[tuple[Frame, Op | None]]:
    """Return the unbroken run of waiting functions at the top of a stack, innermost first.

    The outermost one with an operation names the wait: `select < poll < get < _try_get_data` is a wait for a batch.
    """
    run = []
    for frame in frames:
        if site(frame) not in registry.WAITS:
            break
        run.append((frame, registry.WAITS[site(frame)]))
    return run


def is_timer(frames: Frames) -> bool:
    """Return whether a stack is that of a `threading.Timer` that has not fired yet."""
    return len(frames) > 2 and is_at(frames[1], Place.WAITS_ON_CONDITION) and is_at(frames[2], Place.RUNS_TIMER)


def user_frames(frames: Iterable[Frame]) -> list[Frame]:
    return [frame for frame in frames if frame.user and not frame.native]


def split_inherited(frames: Frames) -> tuple[Frames, Frames]:
    """Return a stack's own Python frames, and those that a forked child has from the thread that started it."""
    frames = tuple(frame for frame in frames if not frame.native)
    for depth, frame in enumerate(frames):
        if depth and is_at(frame, Place.FORKS_CHILD):
            return frames[:depth], frames[depth:]
    return frames, ()


@lru_cache(maxsize=8192)
def _site(library_file: str, function: str) -> str:
    return f"{module_of_file(library_file)}:{function.rpartition('.')[2]}"


@lru_cache(maxsize=8192)
def _places(site: str) -> frozenset[Place]:
    return frozenset(place for place, pattern in registry.PLACES.items() if pattern.match(site))


@lru_cache(maxsize=8192)
def _role(site: str) -> Role | None:
    return next((role for role, pattern in registry.ROLES.items() if pattern.match(site)), None)


def matches_regex(frames: Frames) -> bool:
    """Return whether the innermost call is a regular expression's. Native frames may be among these."""
    calls = next((frame.calls for frame in frames if not frame.native), ())
    in_engine = any(frame.native and "sre_" in frame.function for frame in frames)
    return in_engine or any(call.method in MATCHES_REGEX for call in calls)
