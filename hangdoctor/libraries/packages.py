"""Which third-party package a thread is inside of. None of this needs the package to be known."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from hangdoctor.libraries.frames import function_of, is_at, is_third_party, module_of, package_of, role_at, site
from hangdoctor.libraries.known.torch import OPENMP
from hangdoctor.libraries.native import library_objects, object_name, package_of_object
from hangdoctor.libraries.registry import ENTRIES
from hangdoctor.libraries.spec import Place
from hangdoctor.model.entries import Entry
from hangdoctor.model.frames import Frame

# What libraries call a bounded pool, its way to hand something out, and the pools that run tasks instead.
_POOL = re.compile(r"(?i)pool|connector")
_TAKES_SLOT = re.compile(r"(?i)get|acquire|check_?out|borrow|conn|lease|reserve|wait")
_RUNS_TASKS = re.compile(r"(?i)thread|process|worker|result|future|task|executor")
_CONNECTS = re.compile(r"(?i)create|open|resolve|start|tls|ssl|connect$")
_LOCKING = re.compile(r"(?i)(?<![bc])lock")


class LibraryCall(NamedTuple):
    """All that a thread has called since its last line of the user's code. Everything is innermost first."""

    frames: tuple[Frame, ...]
    # The paths of its shared objects.
    objects: tuple[str, ...]
    packages: tuple[str, ...]

    @property
    def name(self) -> str:
        """Return the package that it waits in, or else the shared object."""
        public = (package for package in self.packages if not package.startswith("_"))
        return next(public, None) or next(iter(self.packages), None) or object_name(self.objects[0])


def library_call(frames: Sequence[Frame], native: Sequence[Frame]) -> LibraryCall | None:
    """Return what a thread is inside of, given its own Python frames and its native ones."""
    called = takewhile(lambda frame: not (frame.user or role_at(frame) or is_at(frame, Place.FETCHES_BATCH)), frames)
    python, objects = tuple(filter(is_third_party, called)), tuple(library_objects(native))
    # One package's copy of OpenMP serves all the others that are loaded later.
    packages = [*(package_of_object(path) for path in objects if not OPENMP.search(path)), *map(package_of, python)]
    if not python and frames and frames[0].user and (objects or not native) and not any(map(_is_public, packages)):
        packages += third_party_names(frames[0].packages)
    found = tuple(dict.fromkeys(filter(None, packages)))
    return LibraryCall(python, objects, found) if found or objects else None


def third_party_names(packages: Iterable[str]) -> list[str]:
    return [package for package in packages if package not in sys.stdlib_module_names]


def entry_of(package: str, declared: Iterable[Entry]) -> Entry | None:
    """Return a team's entry for a package, or else hangdoctor's own."""
    return next((entry for entry in declared if entry.package == package), ENTRIES.get(package))


def stands_at(frames: Iterable[Frame], pattern: str) -> bool:
    """Return whether any frame is of a `module:function`, which may be a shell pattern."""
    return any(not frame.user and fnmatchcase(site(frame), pattern) for frame in frames)


def is_named_like_pool(frame: Frame) -> bool:
    """Return whether a library's own names say that this function hands out a slot of a pool."""
    owner = f"{module_of(frame).rpartition('.')[2]} {frame.function}"
    is_pool = _POOL.search(f"{module_of(frame)} {frame.function}") and not _RUNS_TASKS.search(owner)
    return bool(is_pool and _TAKES_SLOT.search(function_of(frame)) and not _CONNECTS.search(function_of(frame)))


def is_named_like_lock(frame: Frame) -> bool:
    return bool(_LOCKING.search(f"{module_of(frame)} {frame.function}"))


def is_named_like_file_lock(frame: Frame) -> bool:
    return is_named_like_lock(frame) and "file" in f"{module_of(frame)} {frame.function}".lower()


def _is_public(package: str) -> bool:
    return bool(package) and not package.startswith("_")
